target_sources(rocd_providers PRIVATE call.cpp entry_points.cpp fixup_kernels.cpp install.cpp
  kernels.cpp limits.cpp provider.cpp releases.cpp staged_mask.cpp)

# The fix-up kernels, for those of the build's GPUs that have a row in releases.cpp.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS releases.cpp)
file(STRINGS releases.cpp served REGEX "^ +{\"gfx")
list(TRANSFORM served REPLACE "^ +{\"([^\"]+)\".*" "\\1")
list(JOIN served "|" served)
rocd_fixup_kernels(aotriton "${served}")
