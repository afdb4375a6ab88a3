# The built-in GPU kernels: one code object per target, compiled device-only by upstream clang.
include(compiler.cmake)

# Targets joined by commas get the same assembly from LLVM, so they share one compilation.
set(instruction_sets
  gfx900,gfx90c gfx906 gfx908 gfx90a gfx942 gfx950
  gfx1010
  gfx1011,gfx1012
  gfx1030,gfx1031,gfx1032,gfx1033,gfx1034,gfx1035,gfx1036
  gfx1100 gfx1101 gfx1102 gfx1103 gfx1150,gfx1152,gfx1153 gfx1151
  gfx1200,gfx1201)
string(REPLACE "," ";" known_targets "${instruction_sets}")

set(ROCM_DISPATCH_GPU_TARGETS all CACHE STRING
  "GPUs to build kernels for: all, a list such as gfx942;gfx1100, or empty for none")
string(TOLOWER "${ROCM_DISPATCH_GPU_TARGETS}" wanted)
string(REGEX REPLACE ":[a-z]+[+-]" "" wanted "${wanted}")  # One code object serves every feature.
string(REGEX MATCHALL "[^,; \t]+" wanted "${wanted}")
if("all" IN_LIST wanted)
  set(wanted ${known_targets})
endif()
list(REMOVE_DUPLICATES wanted)

if(wanted)
  rocd_find_gpu_compiler()
  if(NOT ROCM_DISPATCH_GPU_COMPILER)
    message(WARNING "No built-in GPU kernels: they need clang and lld, version 19 or later. Install "
      "both, or set ROCM_DISPATCH_GPU_COMPILER. Set ROCM_DISPATCH_GPU_TARGETS to \"\" to go without.")
    set(wanted "")
  endif()
endif()

set(targets "")
foreach(target IN LISTS wanted)
  if(NOT target IN_LIST known_targets)
    list(JOIN known_targets " " known)
    message(WARNING "Skipping GPU target ${target}: the kernels are written for ${known}")
    continue()
  endif()
  rocd_gpu_compiler_knows(${target} known)
  if(known)
    list(APPEND targets ${target})
  else()
    message(STATUS "Skipping GPU target ${target}: ${ROCM_DISPATCH_GPU_COMPILER} does not know it")
  endif()
endforeach()
set_property(GLOBAL PROPERTY ROCD_GPU_TARGETS ${targets})
list(JOIN targets " " listed)
message(STATUS "Built-in GPU kernels for: ${listed}")

set(outputs "")
set(code_objects "")
foreach(instruction_set IN LISTS instruction_sets)
  string(REPLACE "," ";" members ${instruction_set})
  set(compiled_for "")
  foreach(target IN LISTS members)
    if(NOT target IN_LIST targets)
      continue()
    endif()
    set(assembly ${CMAKE_CURRENT_BINARY_DIR}/${target}.s)
    if(compiled_for)
      rocd_gpu_relabel(${CMAKE_CURRENT_BINARY_DIR}/${compiled_for}.s ${compiled_for} ${assembly} ${target})
    else()
      rocd_gpu_compile(${assembly} ${target})
      set(compiled_for ${target})
    endif()
    set(code_object ${ROCD_KERNEL_DIR}/rocm_dispatch_gpu_${target}.hsaco)
    rocd_gpu_link(${code_object} ${assembly} ${target})
    list(APPEND code_objects ${code_object})

    if(Python3_FOUND)
      set(report ${PROJECT_BINARY_DIR}/gpu-report/${target})
      add_custom_command(OUTPUT ${report}.txt ${report}.json
        COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/report.py ${assembly} ${report}.txt
        DEPENDS ${assembly} report.py
        COMMENT "Reporting on the GPU kernels for ${target}" VERBATIM)
      list(APPEND outputs ${report}.txt)
    endif()
  endforeach()
endforeach()

file(MAKE_DIRECTORY ${ROCD_KERNEL_DIR} ${PROJECT_BINARY_DIR}/gpu-report)
add_custom_target(rocd_gpu_kernels DEPENDS ${code_objects} ${outputs})
add_dependencies(rocd_kernels rocd_gpu_kernels)
install(FILES ${code_objects} DESTINATION ${ROCD_KERNEL_INSTALL_DIR})
