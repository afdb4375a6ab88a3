# Each layer is a static library that may use only those added before it.
function(rocd_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC rocd_headers ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()

# CI builds the library once more for each sanitizer, and in batches that takes a third of the time.
# File-local names must therefore differ within a layer.
if(ROCM_DISPATCH_SANITIZE)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
endif()
rocd_add_present(support ops platform loader providers dispatch probe api)
unset(CMAKE_UNITY_BUILD)

rocd_add_present(provision)
