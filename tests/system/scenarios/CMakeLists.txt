add_library(rocd_workload STATIC workload.cpp)
target_include_directories(rocd_workload PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rocd_workload PUBLIC rocm_dispatch PRIVATE rocd_reference)

add_executable(scenario_host host.cpp)
target_link_libraries(scenario_host PRIVATE rocd_workload ${CMAKE_DL_LIBS})

rocd_python_test(doctor_test.py)
rocd_python_test(inspection_test.py)
rocd_python_test(probe_test.py)
rocd_python_test(process_test.py)
rocd_python_test(selection_test.py)

# The benchmark times cold starts on it.
set(crowded ${ROCD_TEST_DIR}/machines/crowded)
set(standins standin_aotriton_0.13.0 standin_bitsandbytes5000 standin_hipblaslt standin_magma32)
add_custom_command(OUTPUT ${crowded}/dev/kfd
  COMMAND ${CMAKE_COMMAND} -E env ROCD_BUILD_DIR=${PROJECT_BINARY_DIR}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
    ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/crowded_machine.py ${crowded}
  DEPENDS crowded_machine.py ${standins}
  COMMENT "Making up machine crowded" VERBATIM)
add_custom_target(standin_machine_crowded ALL DEPENDS ${crowded}/dev/kfd)
