# Each layer is a static library that may use only those added before it.
function(rocd_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC rocd_headers ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()

foreach(folder support ops cases platform loader providers dispatch probe api)
  add_subdirectory(${folder})
endforeach()

if(ROCM_DISPATCH_BUILD_TOOLS)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME rocm_dispatch_tools)
  add_subdirectory(provision)
  add_subdirectory(cli)
endif()
