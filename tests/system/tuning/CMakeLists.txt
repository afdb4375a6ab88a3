# tests/plugins/NAME/librocm_dispatch_NAME.so takes as long as $TIMED_NAME says; see timed.cpp.
function(timed_plugin name rank)
  set(target rocm_dispatch_${name})
  add_library(${target} MODULE timed.cpp)
  target_compile_definitions(${target} PRIVATE NAME="${name}" RANK=${rank})
  target_link_libraries(${target} PRIVATE rocd_headers rocd_reference standin_hip_6)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/plugins/${name})
endfunction()

timed_plugin(usual 302)
timed_plugin(rival 301)

rocd_python_test(record_test.py)
rocd_python_test(tune_test.py)
