cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(rocm_dispatch GIT_REPOSITORY ${GIT_URL} GIT_TAG ${GIT_TAG})
  FetchContent_MakeAvailable(rocm_dispatch)
else()
  find_package(rocm_dispatch 1.0 REQUIRED)
endif()

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE rocm_dispatch::rocm_dispatch)

include(GNUInstallDirs)
set_target_properties(consumer PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
install(TARGETS consumer)
