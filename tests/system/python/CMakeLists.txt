# These need nothing but Python.
rocd_python_test(torch_environment_test.py)
rocd_python_test(python_library_test.py)
set_property(TEST python_library_test APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER})

set(command ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/gpu_test.py)
rocd_real_gpu_test(python_gpu COMMAND ${command} ENVIRONMENT ${ROCD_PACKAGE_ENVIRONMENT})
get_property(targets GLOBAL PROPERTY ROCD_GPU_TARGETS)
if("gfx942" IN_LIST targets)
  rocd_standin_machine(python GPUS gfx942 gfx942 HIP 7)
  add_test(NAME python_gpu_standin COMMAND ${command})
  set_tests_properties(python_gpu_standin PROPERTIES TIMEOUT 600 ENVIRONMENT
    "${ROCD_PACKAGE_ENVIRONMENT};ROCM_DISPATCH_SYSROOT=${ROCD_TEST_DIR}/machines/python")
endif()

# One process, since importing PyTorch takes longer than most of them.
rocd_torch_test(python_package
  arrays_test cases_test threads_test attention_test linear_test compile_test transforms_test
  agreement_test makers_test weights_test snippets_test options_test flash_test install_test
  transformers_test loading_test peft_test wrappers_test)
rocd_torch_test(python_autoload autoload_test)
