# Writes the first C++ block of a page to OUTPUT.
function(extract_cpp page output)
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  string(REGEX MATCH "```cpp\n([^`]*)```" text "${text}")
  file(GENERATE OUTPUT ${output} CONTENT "${CMAKE_MATCH_1}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
endfunction()

extract_cpp(docs/contributing.md toy.cpp)
add_library(contributing_example OBJECT ${CMAKE_CURRENT_BINARY_DIR}/toy.cpp)
target_link_libraries(contributing_example PRIVATE rocd_providers)

extract_cpp(README.md readme.cpp)
add_executable(readme_example ${CMAKE_CURRENT_BINARY_DIR}/readme.cpp)
target_link_libraries(readme_example PRIVATE rocm_dispatch)
add_test(NAME readme_example COMMAND readme_example)
set_tests_properties(readme_example PROPERTIES
  PASS_REGULAR_EXPRESSION "5 11 11 25 by " ENVIRONMENT ${ROCD_TEST_ENVIRONMENT})

rocd_python_test(docs_test.py)
set_property(TEST docs_test APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER})
rocd_python_test(man_page_test.py)
