# The GPU kernels built for the host, as host_kernels/PROCESSOR.so for the stand-in HIP runtime.
add_library(host_workgroup OBJECT workgroup.cpp)
target_include_directories(host_workgroup PUBLIC .. ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(host_workgroup PUBLIC rocd_headers)
# ThreadSanitizer cannot follow the fibers, and one lock guards them all.
target_compile_options(host_workgroup PUBLIC -O1 -fno-sanitize=thread -fno-strict-aliasing
  -ffp-contract=off -Wno-unknown-pragmas -Wno-psabi)

add_custom_target(host_kernels)

file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/gpu/*/kernels.hip)
list(TRANSFORM modules REPLACE .+ "#include \"\\0\"\n")
string(JOIN "" includes ${modules})
file(CONFIGURE OUTPUT kernels.cpp CONTENT "${includes}")

include(${PROJECT_SOURCE_DIR}/kernels/gpu/targets.cmake)
foreach(processor IN LISTS host_builds)
  set(target host_kernels_${processor})
  add_library(${target} MODULE ${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp)
  target_link_libraries(${target} PRIVATE host_workgroup)
  target_compile_definitions(${target} PRIVATE ROCD_GPU_FAMILY=k${${processor}_family}
    HOST_WAVE=${${processor}_wave} ROCD_GPU_PRIMITIVES="host/primitives.hpp")
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${processor}
    LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/host_kernels)
  add_dependencies(host_kernels ${target})
  set(build_for_${${processor}_family}_${${processor}_wave} ${processor})
endforeach()

# Every other processor links to the build of its kind.
foreach(processor IN LISTS rocd_gpu_targets)
  set(alike ${build_for_${${processor}_family}_${${processor}_wave}})
  if(NOT alike)
    message(FATAL_ERROR "${processor} is the first of its family and wave size: add it to host_builds")
  elseif(NOT processor STREQUAL alike)
    add_custom_command(TARGET host_kernels_${alike} POST_BUILD COMMAND ${CMAKE_COMMAND} -E
      create_symlink ${alike}.so ${ROCD_TEST_DIR}/host_kernels/${processor}.so)
  endif()
endforeach()
