cmake_minimum_required(VERSION 3.22)
project(application C)

if(ROCM_DISPATCH_SOURCE)
  include(FetchContent)
  FetchContent_Declare(rocm_dispatch SOURCE_DIR ${ROCM_DISPATCH_SOURCE})
  FetchContent_MakeAvailable(rocm_dispatch)
else()
  find_package(rocm_dispatch REQUIRED)
endif()

add_executable(application main.c)
target_link_libraries(application PRIVATE rocm_dispatch::rocm_dispatch)
install(TARGETS application)

rocm_dispatch_bundle(application ${BUNDLE})
