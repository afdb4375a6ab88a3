target_sources(rocd_providers PRIVATE cblas.cpp mkl_parts.cpp)
