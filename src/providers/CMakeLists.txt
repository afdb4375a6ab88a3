# Each folder adds its sources to rocd_providers, and defines `const Provider kProvider` in the
# namespace of its own name.
set(folders aotriton bitsandbytes builtin_gpu cblas hipblaslt magma plugin rocblas)

rocd_layer(rocd_providers SOURCES provider.cpp registry.cpp USES rocd_loader rocd_ops)

rocd_add_present(blas_common)
set(entries "")
foreach(folder IN LISTS folders)
  rocd_add_present(${folder})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    string(APPEND entries " X(${folder})")
  endif()
endforeach()
set_source_files_properties(registry.cpp PROPERTIES COMPILE_DEFINITIONS "ROCD_PROVIDERS=${entries}")
