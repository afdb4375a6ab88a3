# What the benchmark needs at run time lies beside the kernels, in a folder that no search enters.
set(files ${ROCD_KERNEL_DIR}/bench)
set(installed_files ${ROCD_KERNEL_INSTALL_DIR}/bench)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME rocm_dispatch_tools)

add_library(rocm_dispatch_nothing MODULE nothing_provider.c)
target_link_libraries(rocm_dispatch_nothing PRIVATE rocd_headers)
set_target_properties(rocm_dispatch_nothing PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${files}>)

file(MAKE_DIRECTORY ${files})
file(GLOB scripts CONFIGURE_DEPENDS peers/*.py)
foreach(script IN LISTS scripts)
  configure_file(${script} ${files} COPYONLY)
endforeach()

# Only what is timed, and filling the operands, repays the time to optimise it.
set(timed array.cpp dispatch.cpp fresh_process.cpp limits.cpp)
set(untimed attention.cpp comparison.cpp four_bit.cpp gemm.cpp hip_timer.cpp main.cpp peer.cpp
  report.cpp table.cpp weights.cpp)
set_source_files_properties(${timed} PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

add_executable(rocm_dispatch_bench ${timed} ${untimed})
target_compile_options(rocm_dispatch_bench PRIVATE -Og)
add_dependencies(rocm_dispatch_bench rocm_dispatch_nothing)
target_link_libraries(rocm_dispatch_bench PRIVATE
  rocm_dispatch rocd_ops benchmark::benchmark Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(rocm_dispatch_bench PRIVATE
  ROCD_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  # From 1.8 on, a time needs its unit.
  ROCD_SECONDS="$<$<VERSION_GREATER_EQUAL:${benchmark_VERSION},1.8>:s>")

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
  OUTPUT_VARIABLE to_library)
set_target_properties(rocm_dispatch_bench PROPERTIES
  INSTALL_RPATH "$ORIGIN/${to_library};$ORIGIN/${to_library}/rocm_dispatch/bench")
install(TARGETS rocm_dispatch_bench)
install(TARGETS rocm_dispatch_nothing DESTINATION ${installed_files})
install(FILES ${scripts} DESTINATION ${installed_files})

# Distributions have no static Google Benchmark, and a package must work where there is none at all.
get_target_property(kind benchmark::benchmark TYPE)
if(ROCM_DISPATCH_STATIC_DEPENDENCIES AND kind STREQUAL "SHARED_LIBRARY")
  install(IMPORTED_RUNTIME_ARTIFACTS benchmark::benchmark LIBRARY DESTINATION ${installed_files})
endif()
