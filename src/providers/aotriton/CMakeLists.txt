target_sources(rocd_providers PRIVATE call.cpp entry_points.cpp fixup_kernels.cpp install.cpp
  kernels.cpp limits.cpp provider.cpp releases.cpp staged_mask.cpp)

# The fix-up kernels, for those of the build's GPUs that have a row in releases.cpp.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS releases.cpp)
file(STRINGS releases.cpp served REGEX "^ +{\"gfx")
list(TRANSFORM served REPLACE "^ +{\"([^\"]+)\".*" "\\1")
list(JOIN served "|" served)
get_property(targets GLOBAL PROPERTY ROCD_GPU_TARGETS)
list(FILTER targets INCLUDE REGEX "^(${served})$")
set_property(GLOBAL PROPERTY ROCD_AOTRITON_FIXUP_TARGETS ${targets})

file(GLOB headers CONFIGURE_DEPENDS fixup*.hpp ${PROJECT_SOURCE_DIR}/kernels/common/*.hpp
  ${PROJECT_SOURCE_DIR}/include/rocm_dispatch/*.h)
set(code_objects "")
foreach(target IN LISTS targets)
  set(code_object ${ROCD_KERNEL_DIR}/aotriton-fixups-${target}.co)
  add_custom_command(OUTPUT ${code_object}
    COMMAND ${ROCM_DISPATCH_GPU_COMPILER} ${ROCD_GPU_HIP_FLAGS} --offload-arch=${target} -O2 -Wall
      -Wextra -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/kernels
      -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/fixups.hip -o ${code_object}
    DEPENDS fixups.hip ${headers}
    COMMENT "Compiling AOTriton's fix-up kernels for ${target}" VERBATIM)
  list(APPEND code_objects ${code_object})
endforeach()

add_custom_target(rocd_aotriton_fixups DEPENDS ${code_objects})
add_dependencies(rocd_kernels rocd_aotriton_fixups)
install(FILES ${code_objects} DESTINATION ${ROCD_KERNEL_INSTALL_DIR})
