rocd_layer(rocd_loader
  SOURCES
    cache_folder.cpp closure.cpp dependency_search.cpp dynamic_section.cpp elf_file.cpp
    file_cache.cpp files.cpp gpu_code_cache.cpp hip_choice.cpp imports.cpp library_names.cpp
    linker_path.cpp load_checks.cpp loader.cpp locked_file.cpp locks.cpp
    offload_bundle.cpp open_library.cpp own_location.cpp process.cpp python_host.cpp search_path.cpp
    store_layout.cpp symbol_checks.cpp symbol_table.cpp
  USES rocd_platform ${CMAKE_DL_LIBS}
  PRIVATE rocd_zlib rocd_zstd)
