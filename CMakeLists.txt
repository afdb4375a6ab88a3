cmake_minimum_required(VERSION 3.22)

file(STRINGS include/rocm_dispatch/rocm_dispatch.h version REGEX "^#define ROCD_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version "." version)
project(rocm_dispatch VERSION ${version} LANGUAGES C CXX)

option(ROCM_DISPATCH_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_BUILD_BENCHMARKS "Build rocm_dispatch_bench" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_UNITY_BUILD "Compile all but the kernels in batches, which is faster" ON)
option(ROCM_DISPATCH_WERROR "Treat compiler warnings as errors" OFF)
set(ROCM_DISPATCH_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

include(cmake/Conventions.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(kernels/cpu)
add_subdirectory(kernels/gpu)

# Most of a file's compile time goes on standard headers, so files are compiled in batches.
# File-local names must therefore differ within a target.
set(CMAKE_UNITY_BUILD ${ROCM_DISPATCH_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)

add_subdirectory(src)
include(cmake/Package.cmake)
if(ROCM_DISPATCH_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(ROCM_DISPATCH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
