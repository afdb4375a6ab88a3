target_sources(rocd_providers PRIVATE bitsandbytes.cpp kernels.cpp limits.cpp)
target_include_directories(rocd_providers PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
