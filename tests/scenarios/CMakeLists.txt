add_library(rocd_workload STATIC workload.cpp)
target_include_directories(rocd_workload PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rocd_workload PUBLIC rocm_dispatch PRIVATE rocd_reference)

add_executable(scenario_host host.cpp)
target_link_libraries(scenario_host PRIVATE rocd_workload ${CMAKE_DL_LIBS})

rocd_python_test(doctor_test.py)
rocd_python_test(probe_test.py)
rocd_python_test(process_test.py)
rocd_python_test(selection_test.py)
