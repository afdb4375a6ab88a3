# Templates in tests/vendors/NAME, which vendors.py installs into made-up machines. They have no
# RPATH, so a copy finds its dependencies as a real library would.
add_custom_target(standin_vendors)

function(rocd_standin_vendor name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SONAME" "SOURCES;USES;DEFINES")
  set(target standin_${name})
  add_library(${target} SHARED ${arg_SOURCES})
  target_compile_definitions(${target} PRIVATE ${arg_DEFINES})
  target_link_libraries(${target} PRIVATE ${arg_USES})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${arg_SONAME}
    SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/vendors/${name})
  add_dependencies(standin_vendors ${target})
endfunction()

add_library(standin_vendor_core STATIC vendor.cpp)
target_link_libraries(standin_vendor_core PUBLIC rocd_reference standin_hip_headers)

set(on_gpu standin_vendor_core standin_hip_6)
rocd_standin_vendor(rocblas SONAME librocblas.so.4 SOURCES rocblas.cpp USES ${on_gpu})
# Like any library with unique symbols, so that a failed dlopen can leave it half loaded.
target_link_options(standin_rocblas PRIVATE LINKER:-z,nodelete)
rocd_standin_vendor(hipblaslt SONAME libhipblaslt.so.0 SOURCES hipblaslt.cpp USES ${on_gpu})
rocd_standin_vendor(rocblas_with_hipblaslt SONAME librocblas.so.4 SOURCES rocblas.cpp
  USES ${on_gpu} standin_hipblaslt DEFINES STANDIN_WITH_HIPBLASLT)
rocd_standin_vendor(hipblas SONAME libhipblas.so.2 SOURCES hipblas.cpp
  USES ${on_gpu} standin_rocblas)
foreach(bits 32 64)
  rocd_standin_vendor(magma${bits} SONAME libmagma.so SOURCES magma.cpp
    USES ${on_gpu} standin_hipblas DEFINES STANDIN_INT=int${bits}_t)
endforeach()
rocd_standin_vendor(magma_cuda SONAME libmagma.so SOURCES foreign.c
  DEFINES STANDIN_EXPORT_1=magma_init STANDIN_EXPORT_2=magma_queue_create_from_cuda_internal)

function(rocd_standin_cblas name soname bits prefix suffix marker)
  rocd_standin_vendor(${name} SONAME ${soname} SOURCES cblas.c DEFINES STANDIN_INT=int${bits}_t
    STANDIN_PREFIX=${prefix} STANDIN_SUFFIX=${suffix} STANDIN_MARKER=${marker})
endfunction()

rocd_standin_cblas(openblas_wheel libscipy_openblas64_.so 64 scipy_ 64_
  scipy_openblas_get_config64_)
rocd_standin_cblas(blis32 libblis.so.4 32 "" "" bli_info_get_version_str)
rocd_standin_cblas(blis64 libblis64.so.4 64 "" "" bli_info_get_version_str)
rocd_standin_cblas(mkl libmkl_rt.so.2 64 "" _64 MKL_Get_Version)
