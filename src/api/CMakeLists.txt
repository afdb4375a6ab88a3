add_library(rocm_dispatch SHARED
  boundary.cpp calling_thread.cpp contexts.cpp devices.cpp operations.cpp private_entries.cpp
  reports.cpp save_case.cpp)
add_library(rocm_dispatch::rocm_dispatch ALIAS rocm_dispatch)
add_dependencies(rocm_dispatch rocd_kernels)
target_include_directories(rocm_dispatch PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(rocm_dispatch PRIVATE rocd_dispatch)
# What a parent project gave to link_libraries is not for our users.
set_property(TARGET rocm_dispatch PROPERTY INTERFACE_LINK_LIBRARIES "")

# nodelete: its threads and fork handlers outlive any dlclose.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(rocm_dispatch PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(rocm_dispatch PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${ROCD_LIBRARY_OUTPUT} LINK_DEPENDS ${exports})
