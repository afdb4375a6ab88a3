# A sanitizer needs the address space and the stack that these tests take away.
if(NOT ROCM_DISPATCH_SANITIZE)
  add_executable(survival survival.c)
target_compile_definitions(survival PRIVATE _GNU_SOURCE)
  target_link_libraries(survival PRIVATE rocd_headers Threads::Threads m ${CMAKE_DL_LIBS})
  add_dependencies(survival rocm_dispatch)
  rocd_python_test(survival_test.py)
endif()

get_property(gpu_targets GLOBAL PROPERTY ROCD_GPU_TARGETS)
if(NOT (gfx942 IN_LIST gpu_targets AND gfx1100 IN_LIST gpu_targets))
  message(STATUS "No stress or fault tests: they need gfx942 and gfx1100 in ROCM_DISPATCH_GPU_TARGETS")
  return()
endif()

add_library(rocd_samples STATIC sample.cpp)
target_link_libraries(rocd_samples PUBLIC rocm_dispatch rocd_reference Threads::Threads)

add_custom_target(stress_host_kernels)
add_dependencies(stress_host_kernels host_kernels_gfx942 host_kernels_gfx1100 aotriton_host_fixups)

# Builds the program NAME, which NAME_test.py runs.
function(fault_test name)
  add_executable(${name} ${name}.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE rocd_samples standin_hip_headers ${CMAKE_DL_LIBS})
  add_dependencies(${name} standin_aotriton_0.13.0 standin_bitsandbytes5000 standin_magma32)
  # The short sanitized builds borrow these from the ordinary one.
  if(NOT ROCM_DISPATCH_SANITIZE)
    add_dependencies(${name} stress_host_kernels)
  endif()
  rocd_python_test(${name}_test.py)
endfunction()

fault_test(stress)
fault_test(shapes)

# The sweep looks for leaks with LeakSanitizer, which needs no instrumentation, but excludes TSan.
include(CheckLinkerFlag)
set(leak_flags -fsanitize=leak)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Clang links it statically, and only as part of ASan can its operator new be left out.
  set(leak_flags -fsanitize=address -fno-sanitize-link-c++-runtime)
endif()
check_linker_flag(CXX "${leak_flags}" ROCD_HAS_LEAK_SANITIZER)
if(ROCM_DISPATCH_SANITIZE MATCHES thread OR NOT ROCD_HAS_LEAK_SANITIZER)
  return()
endif()
add_link_options(${leak_flags})

fault_test(sweep allocator.cpp)
# It runs before the sanitizers have started. Its tail calls let LeakSanitizer see which blocks are
# the dynamic linker's.
set_source_files_properties(allocator.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O2")
