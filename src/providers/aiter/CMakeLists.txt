target_sources(rocd_providers PRIVATE archive.cpp call.cpp images.cpp kernel_table.cpp kernels.cpp
  known_files.cpp provider.cpp)
target_link_libraries(rocd_providers PRIVATE rocd_lzma rocd_zlib)
rocd_fixup_kernels(aiter "gfx942|gfx950")
