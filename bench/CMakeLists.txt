find_package(benchmark REQUIRED)

# Kept off the search path: only the dispatch benchmarks name it.
add_library(rocm_dispatch_nothing MODULE nothing_provider.c)
target_link_libraries(rocm_dispatch_nothing PRIVATE rocd_headers)

add_executable(rocm_dispatch_bench
  array.cpp attention.cpp dispatch.cpp four_bit.cpp gemm.cpp main.cpp openblas.cpp runner.cpp)
add_dependencies(rocm_dispatch_bench rocm_dispatch_nothing)
target_link_libraries(rocm_dispatch_bench PRIVATE
  rocm_dispatch benchmark::benchmark Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(rocm_dispatch_bench PRIVATE
  ROCD_NOTHING_PROVIDER="$<TARGET_FILE:rocm_dispatch_nothing>"
  ROCD_MIN_TIME_UNIT="$<$<VERSION_GREATER_EQUAL:${benchmark_VERSION},1.8>:s>")
# Filling the operands takes longer than the benchmarks unless it is optimised.
set_source_files_properties(array.cpp PROPERTIES COMPILE_OPTIONS -O2)
