target_sources(rocd_providers PRIVATE
  bitsandbytes.cpp constants.cpp kernels.cpp limits.cpp release.cpp)
target_include_directories(rocd_providers PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
