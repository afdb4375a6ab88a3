# What find_package(rocm_dispatch) reads: the library's target, and rocm_dispatch_bundle.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/RocmDispatchBundle.cmake)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rocm_dispatch)
install(TARGETS rocm_dispatch EXPORT rocm_dispatchTargets)
install(EXPORT rocm_dispatchTargets NAMESPACE rocm_dispatch:: DESTINATION ${package_dir})
write_basic_package_version_file(rocm_dispatchConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${CMAKE_CURRENT_LIST_DIR}/rocm_dispatchConfig.cmake
  ${CMAKE_CURRENT_LIST_DIR}/RocmDispatchBundle.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/rocm_dispatchConfigVersion.cmake
  DESTINATION ${package_dir})
