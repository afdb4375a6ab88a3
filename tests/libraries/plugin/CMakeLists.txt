# tests/plugins/NAME/librocm_dispatch_NAME.so does what $SCRIPTED_NAME says; see scripted.cpp.
add_custom_target(scripted_plugins)
function(scripted_plugin name rank)
  set(target rocm_dispatch_${name})
  add_library(${target} MODULE scripted.cpp)
  target_compile_definitions(${target} PRIVATE NAME="${name}" RANK=${rank})
  target_link_libraries(${target} PRIVATE rocd_headers rocd_reference ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/plugins/${name})
  add_dependencies(scripted_plugins ${target})
endfunction()

scripted_plugin(first 303)
scripted_plugin(second 302)
scripted_plugin(third 301)

# plugin_test also builds the example as its users would, outside this tree.
set(ROCM_DISPATCH_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/plugin example)

rocd_python_test(plugin_test.py)
