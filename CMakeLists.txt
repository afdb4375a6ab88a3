cmake_minimum_required(VERSION 3.22)

file(STRINGS include/rocm_dispatch/rocm_dispatch.h version REGEX "^#define ROCD_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version "." version)
project(rocm_dispatch VERSION ${version} LANGUAGES C CXX)

option(ROCM_DISPATCH_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_BUILD_BENCHMARKS "Build rocm_dispatch_bench" ${PROJECT_IS_TOP_LEVEL})
option(ROCM_DISPATCH_WERROR "Treat compiler warnings as errors" OFF)
set(ROCM_DISPATCH_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

include(cmake/Conventions.cmake)
include(cmake/Dependencies.cmake)

rocd_add_present(kernels/cpu kernels/gpu src src/cli)
if(ROCM_DISPATCH_BUILD_BENCHMARKS)
  rocd_add_present(bench)
endif()
if(ROCM_DISPATCH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
