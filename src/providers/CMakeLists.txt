# Each folder adds its sources to rocd_providers, and defines `const Provider kProvider` in the
# namespace of its own name.
set(folders aiter aotriton bitsandbytes builtin_gpu cblas hipblaslt magma plugin rocblas)

rocd_layer(rocd_providers
  SOURCES builtin_code.cpp hip_guards.cpp provider.cpp registry.cpp vendor_file.cpp
  USES rocd_loader rocd_ops)

add_subdirectory(attention_common)
add_subdirectory(blas_common)
set(entries "")
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
  string(APPEND entries " X(${folder})")
endforeach()
set_source_files_properties(registry.cpp PROPERTIES COMPILE_DEFINITIONS "ROCD_PROVIDERS=${entries}")
