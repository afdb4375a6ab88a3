# These join the operation suite's program, which runs once for each pack.
target_sources(operation_tests PRIVATE
  attention_test.cpp many_threads_test.cpp numerics_test.cpp paths_test.cpp subnormals_test.cpp
  variants_test.cpp weights_test.cpp)
target_include_directories(operation_tests PRIVATE ${PROJECT_SOURCE_DIR}/kernels)

add_library(rocm_dispatch_variant MODULE variant_provider.c)
target_link_libraries(rocm_dispatch_variant PRIVATE rocd_headers)
add_dependencies(operation_tests rocm_dispatch_variant)
target_link_libraries(operation_tests PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(operation_tests PRIVATE
  ROCD_VARIANT_PROVIDER="$<TARGET_FILE:rocm_dispatch_variant>")

if(NOT ROCM_DISPATCH_SANITIZE)
  rocd_python_test(packs_test.py)
  file(STRINGS /proc/cpuinfo has_avx2 REGEX "^flags.* avx2 " LIMIT_COUNT 1)
  if(TARGET rocm_dispatch_cpu_x86-64-v4-bf16 AND has_avx2)
    add_subdirectory(model)
  endif()
endif()
