# This is nanobind's own code, so the project's warnings and batches do not apply.
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/python>)
add_compile_options(-w)
nanobind_add_backend(nanobind_backend)
