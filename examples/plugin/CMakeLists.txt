# A plug-in needs only the headers:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   ROCM_DISPATCH_LIB_PATH=$PWD/build rocm-dispatch info
cmake_minimum_required(VERSION 3.22)
project(tiny_gemm LANGUAGES C)

find_path(ROCM_DISPATCH_INCLUDE_DIR rocm_dispatch/provider.h REQUIRED)

add_library(rocm_dispatch_tiny_gemm MODULE tiny_gemm.c)
target_include_directories(rocm_dispatch_tiny_gemm PRIVATE ${ROCM_DISPATCH_INCLUDE_DIR})
set_target_properties(rocm_dispatch_tiny_gemm PROPERTIES C_VISIBILITY_PRESET hidden)
