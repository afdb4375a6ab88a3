target_sources(rocd_providers PRIVATE fixup_module.cpp mask.cpp operands.cpp)

# Builds a provider's fixups.hip, as rocd_PROVIDER_fixups, for those of the build's GPUs that match
# `served`. The target's property GPUS lists them.
function(rocd_fixup_kernels provider served)
  get_property(targets GLOBAL PROPERTY ROCD_GPU_TARGETS)
  list(FILTER targets INCLUDE REGEX "^(${served})$")
  file(GLOB headers CONFIGURE_DEPENDS fixup*.hpp ../attention_common/fixup_grid.hpp
    ${PROJECT_SOURCE_DIR}/kernels/common/*.hpp ${PROJECT_SOURCE_DIR}/include/rocm_dispatch/*.h)
  set(code_objects "")
  foreach(target IN LISTS targets)
    set(code_object ${ROCD_KERNEL_DIR}/${provider}-fixups-${target}.co)
    add_custom_command(OUTPUT ${code_object}
      COMMAND ${ROCM_DISPATCH_GPU_COMPILER} ${ROCD_GPU_HIP_FLAGS} --offload-arch=${target} -O2 -Wall
        -Wextra -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/kernels
        -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/fixups.hip -o ${code_object}
      DEPENDS fixups.hip ${headers}
      COMMENT "Compiling the fix-up kernels of ${provider} for ${target}" VERBATIM)
    list(APPEND code_objects ${code_object})
  endforeach()

  add_custom_target(rocd_${provider}_fixups DEPENDS ${code_objects})
  set_property(TARGET rocd_${provider}_fixups PROPERTY GPUS ${targets})
  add_dependencies(rocd_kernels rocd_${provider}_fixups)
  install(FILES ${code_objects} DESTINATION ${ROCD_KERNEL_INSTALL_DIR})
endfunction()
