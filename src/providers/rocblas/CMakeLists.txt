target_sources(rocd_providers PRIVATE rocblas.cpp)
