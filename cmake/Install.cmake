# The library, and what find_package and pkg-config read. No installed file names the prefix.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/RocmDispatchBundle.cmake)

install(TARGETS rocm_dispatch EXPORT rocm_dispatchTargets
  LIBRARY COMPONENT rocm_dispatch_runtime NAMELINK_COMPONENT rocm_dispatch_development)

# Named as the packages are, unless a packager says otherwise.
set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/rocm-dispatch)
if(PROJECT_IS_TOP_LEVEL AND NOT "$CACHE{CMAKE_INSTALL_DOCDIR}" STREQUAL "")
  set(doc_dir ${CMAKE_INSTALL_DOCDIR})
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Notices.cmake)

set(development COMPONENT rocm_dispatch_development)
install(DIRECTORY include/ TYPE INCLUDE ${development})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rocm_dispatch)
install(EXPORT rocm_dispatchTargets NAMESPACE rocm_dispatch:: DESTINATION ${package_dir} ${development})
write_basic_package_version_file(rocm_dispatchConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${CMAKE_CURRENT_LIST_DIR}/rocm_dispatchConfig.cmake
  ${CMAKE_CURRENT_LIST_DIR}/RocmDispatchBundle.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/rocm_dispatchConfigVersion.cmake
  DESTINATION ${package_dir} ${development})

set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pkgconfig_dir}
  OUTPUT_VARIABLE to_headers)
configure_file(${CMAKE_CURRENT_LIST_DIR}/rocm_dispatch.pc.in rocm_dispatch.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rocm_dispatch.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${development})

if(PROJECT_IS_TOP_LEVEL)
  install(FILES README.md CHANGELOG.md SECURITY.md DESTINATION ${doc_dir} ${development})
  install(DIRECTORY docs examples DESTINATION ${doc_dir} ${development} PATTERN __pycache__ EXCLUDE)
endif()
