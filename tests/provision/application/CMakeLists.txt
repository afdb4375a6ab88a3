cmake_minimum_required(VERSION 3.22)
project(application C)

if(ROCM_DISPATCH_SOURCE)
  add_subdirectory(${ROCM_DISPATCH_SOURCE} rocm_dispatch EXCLUDE_FROM_ALL)
else()
  find_package(rocm_dispatch REQUIRED)
endif()

add_executable(application main.c)
target_link_libraries(application PRIVATE rocm_dispatch::rocm_dispatch)
install(TARGETS application)

rocm_dispatch_bundle(application ${BUNDLE})
