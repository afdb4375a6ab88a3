add_executable(rocm_dispatch_cli
  check.cpp common_flags.cpp doctor.cpp explain.cpp files.cpp info.cpp main.cpp output.cpp
  placement.cpp report_text.cpp run.cpp tune.cpp)
target_link_libraries(rocm_dispatch_cli PRIVATE rocd_cases rocm_dispatch CLI11::CLI11)
set_target_properties(rocm_dispatch_cli PROPERTIES OUTPUT_NAME rocm-dispatch UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(rocm_dispatch_cli rocd_kernels)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
  OUTPUT_VARIABLE to_library)
set_target_properties(rocm_dispatch_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
install(TARGETS rocm_dispatch_cli)
if(TARGET rocm_dispatch_fetch)
  add_dependencies(rocm_dispatch_cli rocm_dispatch_fetch)
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/man ${PROJECT_BINARY_DIR}/man)

# Parsing a few arguments gains nothing from an optimiser, which would triple the compile time.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
