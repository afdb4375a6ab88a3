add_library(standin_bitsandbytes_core OBJECT standin/library.cpp)
target_link_libraries(standin_bitsandbytes_core PUBLIC standin_vendor_core)

foreach(release 4700 4800 4900 4902 5000)
  set(sources standin/release.c)
  if(release EQUAL 5000)
    list(APPEND sources standin/fused.cpp)
  endif()
  rocd_standin_vendor(bitsandbytes${release} SONAME libbitsandbytes_rocm00.so SOURCES ${sources}
    USES standin_bitsandbytes_core standin_hip_6 standin_hipblas DEFINES STANDIN_RELEASE=${release})
endforeach()
rocd_standin_vendor(bitsandbytes_xpu SONAME libbitsandbytes_xpu.so
  SOURCES ../blas/standins/foreign.c DEFINES STANDIN_EXPORT_1=cdequantize_blockwise_fp32_nf4
  STANDIN_EXPORT_2=cdequantize_blockwise_fp32_fp4)

function(rocd_bitsandbytes_suite release)
  set(name bitsandbytes_${release})
  rocd_vendor_machine(${name} --bitsandbytes ${release} ${ARGN})
  rocd_operation_suite(operations_${name} PROVIDER bitsandbytes DEVICE gpu MACHINE ${name}
    OPS dequantize_4bit)
endfunction()

rocd_bitsandbytes_suite(0.47.0 gfx90a --hip 6)
rocd_bitsandbytes_suite(0.48.2 gfx1100 --hip 6)
rocd_bitsandbytes_suite(0.49.0 gfx942 gfx1100 --hip 7)
rocd_bitsandbytes_suite(0.49.2 gfx942 gfx1201 --hip 6 --compressed)
rocd_bitsandbytes_suite(0.50.2 gfx942 gfx1151 --hip 7 --compressed)

# Its products serve only f32 with few rows, which takes many draws to meet often.
foreach(release 0.49.2 0.50.2)
  set(name operations_bitsandbytes_${release}_products)
  set(machine ${ROCD_TEST_DIR}/machines/bitsandbytes_${release})
  add_test(NAME ${name} COMMAND operation_tests --provider=bitsandbytes --device=gpu:1 --small
    --seeds=1000 --gtest_filter=matmul_4bit.* --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${ROCD_TEST_ENVIRONMENT};ROCM_DISPATCH_SYSROOT=${machine}"
    PASS_REGULAR_EXPRESSION "served [1-9].*PASSED" FAIL_REGULAR_EXPRESSION "FAILED")
endforeach()

rocd_gtest(bitsandbytes_tests SOURCES bitsandbytes_test.cpp USES rocd_vendor_machine)
rocd_python_test(bitsandbytes_test.py)
