# The built-in GPU kernels: one file per target, compiled device-only by upstream clang.
include(compiler.cmake)
include(targets.cmake)

set(ROCM_DISPATCH_GPU_TARGETS all CACHE STRING
  "GPUs to build kernels for: all, a list such as gfx942;gfx1100, or empty for none")
string(TOLOWER "${ROCM_DISPATCH_GPU_TARGETS}" wanted)
string(REGEX REPLACE ":[a-z]+[+-]" "" wanted "${wanted}")  # One code object serves every feature.
string(REGEX MATCHALL "[^,; \t]+" wanted "${wanted}")
if("all" IN_LIST wanted)
  set(wanted ${rocd_gpu_targets})
endif()
list(REMOVE_DUPLICATES wanted)

if(wanted)
  rocd_find_gpu_compiler()
  if(ROCM_DISPATCH_GPU_COMPILER)
    rocd_gpu_compiler_targets(compilable)
    rocd_gpu_compiler_omits_waits(omits_waits)
  else()
    message(WARNING "No built-in GPU kernels: they need clang and lld, version 19 or later. Install "
      "both, or set ROCM_DISPATCH_GPU_COMPILER. Set ROCM_DISPATCH_GPU_TARGETS to \"\" to go without.")
    set(wanted "")
  endif()
endif()

set(targets "")
foreach(target IN LISTS wanted)
  if(NOT target IN_LIST rocd_gpu_targets)
    list(JOIN rocd_gpu_targets " " known)
    message(WARNING "Skipping GPU target ${target}: the kernels are written for ${known}")
  elseif(NOT target IN_LIST compilable)
    message(STATUS "Skipping GPU target ${target}: ${ROCM_DISPATCH_GPU_COMPILER} does not know it")
  elseif(omits_waits AND ${target}_family STREQUAL "Rdna4")
    message(WARNING "Skipping GPU target ${target}: ${ROCM_DISPATCH_GPU_COMPILER} does not work "
      "around a hardware hazard of RDNA 4, so its code could compute wrong results. Use clang 22.")
  else()
    list(APPEND targets ${target})
  endif()
endforeach()
set_property(GLOBAL PROPERTY ROCD_GPU_TARGETS ${targets})
list(JOIN targets " " listed)
message(STATUS "Built-in GPU kernels for: ${listed}")

set(reports "")
set(code_objects "")
foreach(target IN LISTS targets)
  set(code_object ${ROCD_KERNEL_DIR}/rocm_dispatch_gpu_${target}.hsaco)
  set(twin ${compiled_for_${${target}_compilation}})
  rocd_gpu_file(${code_object} ${target} ${${target}_family} LIKE ${twin})
  if(NOT twin)
    set(compiled_for_${${target}_compilation} ${target})
  endif()
  list(APPEND code_objects ${code_object})
  set_property(GLOBAL PROPERTY ROCD_GPU_ASSEMBLIES_${target} ${assemblies})

  if(Python3_FOUND)
    set(report ${PROJECT_BINARY_DIR}/gpu-report/${target})
    add_custom_command(OUTPUT ${report}.txt ${report}.json
      COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/report.py ${assemblies} ${report}.txt
      DEPENDS ${assemblies} report.py
      COMMENT "Reporting on the GPU kernels for ${target}" VERBATIM)
    list(APPEND reports ${report}.txt)
  endif()
endforeach()

file(MAKE_DIRECTORY ${ROCD_KERNEL_DIR} ${PROJECT_BINARY_DIR}/gpu-report)
add_custom_target(rocd_gpu_kernels DEPENDS ${code_objects} ${reports})
add_dependencies(rocd_kernels rocd_gpu_kernels)
install(FILES ${code_objects} DESTINATION ${ROCD_KERNEL_INSTALL_DIR})
