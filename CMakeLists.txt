cmake_minimum_required(VERSION 3.22)

file(STRINGS ${CMAKE_CURRENT_SOURCE_DIR}/include/rocm_dispatch/rocm_dispatch.h version REGEX "^#define ROCD_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version "." version)
project(rocm_dispatch VERSION ${version} LANGUAGES C CXX
  DESCRIPTION "Attention, GEMM and quantized products on whichever AMD GPU is present")

option(ROCM_DISPATCH_BUILD_TOOLS "Build the rocm-dispatch command" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_BUILD_BENCHMARKS "Build rocm_dispatch_bench" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_BUILD_PYTHON "Build the Python package's extension" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_STATIC_DEPENDENCIES "Link other libraries statically where they allow it" ON)
option(ROCM_DISPATCH_UNITY_BUILD "Compile all but the kernels in batches, which is faster" ON)
option(ROCM_DISPATCH_WERROR "Treat compiler warnings as errors" OFF)
set(ROCM_DISPATCH_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "rocm_dispatch is for Linux, not ${CMAKE_SYSTEM_NAME}")
endif()
if(ROCM_DISPATCH_BUILD_TESTS OR ROCM_DISPATCH_BUILD_BENCHMARKS)
  set(ROCM_DISPATCH_BUILD_TOOLS ON)
endif()

include(cmake/Conventions.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(kernels/cpu)
add_subdirectory(kernels/gpu)

# Most of a file's compile time goes on standard headers, so files are compiled in batches.
# File-local names must therefore differ within a target.
set(CMAKE_UNITY_BUILD ${ROCM_DISPATCH_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)

add_subdirectory(src)
include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()
# An ordinary Python cannot load a library that is built with a sanitizer.
if(ROCM_DISPATCH_BUILD_PYTHON AND NOT ROCM_DISPATCH_SANITIZE)
  add_subdirectory(python/native)
endif()
if(ROCM_DISPATCH_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(ROCM_DISPATCH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
