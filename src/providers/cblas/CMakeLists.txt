target_sources(rocd_providers PRIVATE cblas.cpp fork_gate.cpp mkl_parts.cpp)
