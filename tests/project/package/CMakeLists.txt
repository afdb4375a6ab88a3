# Built here for the compiler's warnings and the linter; the tests build it as a user would.
add_executable(package_consumer consumer/main.c)
target_link_libraries(package_consumer PRIVATE rocm_dispatch)

# A program built without the sanitizers cannot load a library built with them.
if(NOT ROCM_DISPATCH_SANITIZE)
  rocd_python_test(install_test.py)
  set_property(TEST install_test APPEND PROPERTY ENVIRONMENT ROCD_CMAKE=${CMAKE_COMMAND})
endif()
