# The GPU kernels built for the host, as host_kernels/PROCESSOR.so for the stand-in HIP runtime.
add_library(host_workgroup OBJECT workgroup.cpp)
target_include_directories(host_workgroup PUBLIC .. ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(host_workgroup PUBLIC rocd_headers)
# ThreadSanitizer cannot follow the fibers, and one lock guards them all.
target_compile_options(host_workgroup PUBLIC -O1 -fno-sanitize=thread -fno-strict-aliasing
  -ffp-contract=off -Wno-unknown-pragmas -Wno-psabi)

add_custom_target(host_kernels)

# The first processor gets the build, and the rest links to it.
function(rocd_host_kernels family wave processor)
  set(target host_kernels_${processor})
  add_library(${target} MODULE kernels.cpp)
  target_link_libraries(${target} PRIVATE host_workgroup)
  target_compile_definitions(${target} PRIVATE HOST_FAMILY=${family} HOST_WAVE=${wave}
    ROCD_GPU_PRIMITIVES="host/primitives.hpp")
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${processor}
    LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/host_kernels)
  add_dependencies(host_kernels ${target})
  foreach(alike IN LISTS ARGN)
    add_custom_command(TARGET ${target} POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
      ${processor}.so ${ROCD_TEST_DIR}/host_kernels/${alike}.so)
  endforeach()
endfunction()

rocd_host_kernels(kCdna1 64 gfx908)
rocd_host_kernels(kCdna2 64 gfx942 gfx90a)
rocd_host_kernels(kCdna4 64 gfx950)
rocd_host_kernels(kRdna3 32 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153)
rocd_host_kernels(kRdna4 32 gfx1201 gfx1200)
rocd_host_kernels(kVector 64 gfx906 gfx900 gfx90c)
rocd_host_kernels(kVector 32 gfx1030 gfx1010 gfx1011 gfx1012 gfx1031 gfx1032 gfx1033 gfx1034
  gfx1035 gfx1036)
