rocd_gtest(api_tests SOURCES context_test.cpp validation_test.cpp weights_validation_test.cpp
  USES rocd_workload)
target_compile_definitions(api_tests PRIVATE PLUGINS="${ROCD_TEST_DIR}/plugins")
add_dependencies(api_tests scripted_plugins)

rocd_gtest(ops_tests SOURCES overlap_test.cpp sized_struct_test.cpp USES rocd_ops)

add_executable(c_api_test c_api_test.c)
target_compile_options(c_api_test PRIVATE -std=c99 -pedantic)
target_link_libraries(c_api_test PRIVATE rocm_dispatch)
add_test(NAME c_api_test COMMAND c_api_test)

# A sanitizer has its own allocator, locks and system calls.
if(NOT ROCM_DISPATCH_SANITIZE)
  add_executable(warm_call_test warm_call_test.cpp)
  target_compile_definitions(warm_call_test PRIVATE WORK_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/warm")
  target_link_libraries(warm_call_test PRIVATE rocm_dispatch ${CMAKE_DL_LIBS})
  add_test(NAME warm_call_test COMMAND warm_call_test)
  set_tests_properties(warm_call_test PROPERTIES SKIP_RETURN_CODE 77)
endif()

rocd_python_test(exports_test.py)
