target_sources(rocd_providers PRIVATE hipblaslt.cpp)
