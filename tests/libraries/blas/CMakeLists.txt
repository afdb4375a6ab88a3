add_subdirectory(standins)

# A made-up machine with every vendor's stand-in. The arguments go to vendors.py.
function(rocd_vendor_machine name)
  set(root ${ROCD_TEST_DIR}/machines/${name})
  add_custom_target(standin_machine_${name} ALL
    COMMAND ${CMAKE_COMMAND} -E env ROCD_BUILD_DIR=${PROJECT_BINARY_DIR}
      PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
      ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tests/libraries/blas/vendors.py ${root} ${ARGN}
    VERBATIM)
  add_dependencies(standin_machine_${name} standin_vendors standin_hip_6 standin_hip_7)
endfunction()

rocd_vendor_machine(vendors gfx942 gfx1100 --hip 7)
rocd_vendor_machine(vendors_hip6 gfx90a --hip 6 --magma 64 --compressed)

rocd_operation_suite(operations_magma32 PROVIDER magma DEVICE gpu:1 MACHINE vendors OPS gemm)
rocd_operation_suite(operations_magma64 SMALL PROVIDER magma DEVICE gpu MACHINE vendors_hip6
  OPS gemm)
rocd_operation_suite(operations_rocblas PROVIDER rocblas DEVICE gpu:1 MACHINE vendors
  OPS gemm matmul_quantized)
rocd_operation_suite(operations_hipblaslt SMALL PROVIDER hipblaslt DEVICE gpu:1 MACHINE vendors
  OPS gemm matmul_quantized)
foreach(name openblas_wheel blis32 blis64)
  set(library $<TARGET_FILE:standin_${name}>)
  rocd_operation_suite(operations_cblas_${name} SMALL PROVIDER cblas DEVICE cpu OPS gemm
    LIBRARY ${library} ENVIRONMENT ROCM_DISPATCH_LIB_PATH=${library})
endforeach()

find_library(ROCD_TEST_OPENBLAS NAMES libopenblas.so.0 REQUIRED)
rocd_operation_suite(operations_cblas_real_openblas PROVIDER cblas DEVICE cpu OPS gemm
  LIBRARY ${ROCD_TEST_OPENBLAS} ENVIRONMENT ROCM_DISPATCH_LIB_PATH=${ROCD_TEST_OPENBLAS})

# In-process tests on the machine "vendors".
add_library(rocd_vendor_machine INTERFACE)
target_link_libraries(rocd_vendor_machine INTERFACE
  rocm_dispatch rocd_providers standin_hip_headers ${CMAKE_DL_LIBS})
target_compile_definitions(rocd_vendor_machine INTERFACE
  VENDOR_MACHINE="${ROCD_TEST_DIR}/machines/vendors")
add_dependencies(rocd_vendor_machine standin_machine_vendors)

rocd_gtest(blas_tests SOURCES column_major_test.cpp dequantized_test.cpp gpu_gemm_test.cpp
  USES rocd_vendor_machine)
rocd_python_test(cblas_test.py)
rocd_python_test(gemm_vendors_test.py)
rocd_python_test(known_faults_test.py)

# The guard of the tests on a real GPU.
add_test(NAME operations_require_vendors COMMAND operation_tests --device=gpu:1 --provider=rocblas
  --require-vendors --gtest_filter=gemm.CMayBeOut)
set_tests_properties(operations_require_vendors PROPERTIES
  PASS_REGULAR_EXPRESSION "rocblas on gpu:1 is installed, and served nothing"
  ENVIRONMENT "ROCM_DISPATCH_HOME=${ROCD_TEST_DIR}/idle_vendor_home;STANDIN_ROCBLAS_FAULT=nothing;ROCM_DISPATCH_SYSROOT=${ROCD_TEST_DIR}/machines/vendors")
