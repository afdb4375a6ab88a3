# These join the operation suite's program, which runs once for each pack.
target_sources(operation_tests PRIVATE numerics_test.cpp paths_test.cpp)

if(TARGET rocm_dispatch_bench)
  rocd_python_test(bench_test.py)
endif()
if(NOT ROCM_DISPATCH_SANITIZE)
  rocd_python_test(packs_test.py)
endif()
