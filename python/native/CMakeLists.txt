# The Python package's extension: one binary for every CPython from 3.10, on the stable ABI.
if(NOT Python_EXECUTABLE AND Python3_EXECUTABLE)
  set(Python_EXECUTABLE ${Python3_EXECUTABLE})
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(nanobind 3.0.1 CONFIG QUIET PATHS ${Python_SITELIB})
endif()
if(NOT nanobind_FOUND)
  message(WARNING "The Python package will not work. Its extension needs Python 3.10 with its "
    "headers (python3-dev), and nanobind 3 (pip install nanobind, or set nanobind_ROOT).")
  return()
endif()

# The package's name becomes a macro, in which clang-tidy would take a hyphen for a minus.
nanobind_add_module(rocd_python NOMINSIZE NOSTRIP PROTECT_STACK NB_SUPPRESS_WARNINGS
  BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend NB_DOMAIN rocm_dispatch
  attention.cpp call.cpp four_bit.cpp gemm.cpp library.cpp module.cpp run.cpp weights.cpp)
target_link_libraries(rocd_python PRIVATE rocd_headers ${CMAKE_DL_LIBS})
set_target_properties(rocd_python PROPERTIES OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/python/rocm_dispatch>)
install(TARGETS rocd_python DESTINATION . COMPONENT rocm_dispatch_python EXCLUDE_FROM_ALL)
install(FILES ${nanobind_DIR}/../../nanobind-${nanobind_VERSION}.dist-info/licenses/LICENSE
  DESTINATION share/doc/rocm-dispatch/third-party RENAME nanobind OPTIONAL
  COMPONENT rocm_dispatch_python EXCLUDE_FROM_ALL)

# A wheel depends on nanobind's run time. A checkout builds it, to work with nothing installed.
if(NOT SKBUILD)
  add_subdirectory(backend)
endif()
