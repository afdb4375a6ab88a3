rocd_standin_machine(platform GPUS gfx942 gfx1100 gfx1036 gfx1250)

add_library(standin_smi MODULE standin_smi.cpp)
add_library(platform_host_kernel MODULE host_kernel.cpp)
set_target_properties(platform_host_kernel PROPERTIES PREFIX "" OUTPUT_NAME test-gfx942
  LIBRARY_OUTPUT_DIRECTORY host_kernels)

add_compile_definitions(
  ROCD_TEST_DIR="${ROCD_TEST_DIR}"
  STANDIN_SMI="$<TARGET_FILE:standin_smi>"
  HOST_KERNELS="$<TARGET_FILE_DIR:platform_host_kernel>")

rocd_gtest(platform_test
  SOURCES hip_test.cpp machine_test.cpp parsers_test.cpp thread_pool_test.cpp
  USES rocd_platform standin_hip_headers)
add_dependencies(platform_test standin_machine_platform standin_smi standin_hip_5 standin_hip_7)

rocd_gtest(standin_hip_test SOURCES standin_hip_test.cpp USES standin_hip_7)
add_dependencies(standin_hip_test standin_machine_platform platform_host_kernel)

# The distribution's own HIP and ROCm SMI. They are opened with dlopen, and need no GPU.
find_path(ROCD_HIP_INCLUDE_DIR hip/hip_runtime_api.h)
find_path(ROCD_SMI_INCLUDE_DIR rocm_smi/rocm_smi.h)
find_library(ROCD_HIP_LIBRARY amdhip64)
find_library(ROCD_SMI_LIBRARY rocm_smi64)
if(ROCD_HIP_INCLUDE_DIR AND ROCD_SMI_INCLUDE_DIR AND ROCD_HIP_LIBRARY AND ROCD_SMI_LIBRARY)
  rocd_gtest(real_rocm_test SOURCES real_rocm_test.cpp USES rocd_platform)
  target_include_directories(real_rocm_test SYSTEM PRIVATE
    ${ROCD_HIP_INCLUDE_DIR} ${ROCD_SMI_INCLUDE_DIR})
  target_compile_definitions(real_rocm_test PRIVATE __HIP_PLATFORM_AMD__ __HIP_DISABLE_CPP_FUNCTIONS__
    REAL_HIP="${ROCD_HIP_LIBRARY}" REAL_SMI="${ROCD_SMI_LIBRARY}")
  add_dependencies(real_rocm_test standin_hip_5 standin_hip_6 standin_hip_7)
  add_test(NAME real_headers
    COMMAND ${PROJECT_SOURCE_DIR}/tests/project/headers/check.sh ${ROCD_HIP_INCLUDE_DIR}/..)
  set_tests_properties(real_headers PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
else()
  message(WARNING "real_rocm_test is not built: it needs libamdhip64-dev and librocm-smi-dev")
endif()
