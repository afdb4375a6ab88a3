add_library(standin_bitsandbytes_core OBJECT standin/library.cpp)
target_link_libraries(standin_bitsandbytes_core PUBLIC standin_vendor_core)

foreach(release 4700 4800 4900 4902 5000)
  set(sources standin/release.c)
  if(release EQUAL 5000)
    list(APPEND sources standin/fused.cpp)
  endif()
  rocd_standin_vendor(bitsandbytes${release} SONAME libbitsandbytes_rocm00.so SOURCES ${sources}
    USES standin_bitsandbytes_core standin_hip_6 standin_hipblas DEFINES STANDIN_RELEASE=${release})
endforeach()
rocd_standin_vendor(bitsandbytes_xpu SONAME libbitsandbytes_xpu.so
  SOURCES ../blas/standins/foreign.c DEFINES STANDIN_EXPORT_1=cdequantize_blockwise_fp32_nf4
  STANDIN_EXPORT_2=cquantize_blockwise_fp32_nf4)
