get_target_property(gpus rocd_aiter_fixups GPUS)
if(NOT gfx942 IN_LIST gpus OR NOT gfx950 IN_LIST gpus)
  message(STATUS "No AITER tests: they need gfx942 and gfx950 in ROCM_DISPATCH_GPU_TARGETS")
  return()
endif()

rocd_host_fixups(aiter)

set(hsa ${ROCD_TEST_DIR}/aiter/hsa)
add_custom_command(OUTPUT ${hsa}/trusted.sfv
  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/aiter_files.py ${hsa}
  DEPENDS aiter_files.py
  COMMENT "Writing the stand-ins for AITER's files" VERBATIM)
add_custom_target(standin_aiter ALL DEPENDS ${hsa}/trusted.sfv)

foreach(gpu IN LISTS gpus)
  add_library(aiter-${gpu} MODULE standin.cpp)
  target_link_libraries(aiter-${gpu} PRIVATE rocd_reference)
  target_compile_definitions(aiter-${gpu} PRIVATE STANDIN_ARCH="${gpu}")
  target_compile_options(aiter-${gpu} PRIVATE -O1)
  set_target_properties(aiter-${gpu} PROPERTIES PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/host_kernels)
  add_dependencies(standin_aiter aiter-${gpu})
  rocd_standin_machine(aiter_${gpu} GPUS ${gpu})
  rocd_operation_suite(operations_aiter_${gpu} SMALL PROVIDER aiter DEVICE gpu:0
    MACHINE aiter_${gpu} OPS attention_forward attention_backward ENVIRONMENT AITER_ASM_DIR=${hsa})
endforeach()

rocd_gtest(aiter_test SOURCES aiter_test.cpp USES rocm_dispatch standin_hip_headers ${CMAKE_DL_LIBS})
target_compile_definitions(aiter_test PRIVATE TEST_DIR="${ROCD_TEST_DIR}")
add_dependencies(aiter_test standin_aiter aiter_host_fixups standin_machine_aiter_gfx942)

rocd_python_test(aiter_cli_test.py)
