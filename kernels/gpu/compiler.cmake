# Finding a clang that builds AMD GPU code, and the steps from sources to a GPU's file. They go
# by way of assembly, which the report reads and which targets of one instruction set share.

# Version 4 with an exact, feature-neutral target is what every HIP runtime from 5 on loads.
set(ROCD_GPU_COMMON_FLAGS -nogpulib -mcode-object-version=4 CACHE INTERNAL "")
set(ROCD_GPU_HIP_FLAGS -x hip --offload-device-only --no-gpu-bundle-output -nogpuinc -std=c++20
  -fuse-cuid=none ${ROCD_GPU_COMMON_FLAGS} CACHE INTERNAL "")

# Leaves ROCM_DISPATCH_GPU_COMPILER as the newest clang that compiles and links a small kernel.
function(rocd_find_gpu_compiler)
  set(doc "The clang++ that builds the GPU kernels")
  set(named ${ROCM_DISPATCH_GPU_COMPILER})
  # One that was only found gives way to a newer one, installed since.
  if("${named}" STREQUAL "${ROCD_GPU_COMPILER_FOUND}")
    set(named "")
  endif()
  set(names ${named})
  if(NOT names)
    foreach(version RANGE 19 30)
      list(PREPEND names clang++-${version})
    endforeach()
    list(APPEND names clang++ amdclang++)
  endif()

  set(probe ${CMAKE_CURRENT_BINARY_DIR}/probe)
  file(WRITE ${probe}.hip [[
    static_assert(__clang_major__ >= 19);
    __attribute__((global)) void probe() {
      __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    }
  ]])
  foreach(name IN LISTS names)
    set(clang NOTFOUND)  # Also hides any cache entry of an enclosing project.
    find_program(clang ${name} PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES llvm/bin bin NO_CACHE)
    if(clang)
      execute_process(COMMAND ${clang} ${ROCD_GPU_HIP_FLAGS} --offload-arch=gfx906 ${probe}.hip
        -o ${probe}.hsaco RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
      if(NOT failed)
        set(ROCM_DISPATCH_GPU_COMPILER ${clang} CACHE FILEPATH ${doc} FORCE)
        if(NOT named)
          set(ROCD_GPU_COMPILER_FOUND ${clang} CACHE INTERNAL "")
        endif()
        return()
      endif()
    endif()
  endforeach()
  if(named)
    message(FATAL_ERROR "ROCM_DISPATCH_GPU_COMPILER is ${ROCM_DISPATCH_GPU_COMPILER}, which cannot "
      "build AMD GPU code. It must be clang 19 or later, with lld.")
  endif()
  set(ROCM_DISPATCH_GPU_COMPILER "" CACHE FILEPATH ${doc} FORCE)
endfunction()

function(rocd_gpu_compiler_targets result)
  execute_process(COMMAND ${ROCM_DISPATCH_GPU_COMPILER} --target=amdgcn-amd-amdhsa -nogpulib
    --print-supported-cpus OUTPUT_VARIABLE listing ERROR_VARIABLE listing)
  string(REGEX MATCHALL "gfx[-0-9a-z]+" processors "${listing}")
  set(${result} "${processors}" PARENT_SCOPE)
endfunction()

# RDNA 4 may read a stale scalar register unless told to wait. The option came with LLVM's remedy.
function(rocd_gpu_compiler_omits_waits result)
  execute_process(COMMAND ${ROCM_DISPATCH_GPU_COMPILER} -mllvm -amdgpu-sgpr-hazard-wait
    -fsyntax-only -x c /dev/null RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  set(${result} ${failed} PARENT_SCOPE)
endfunction()

# The help that compilers before clang 22 need to keep the kernels in registers.
function(rocd_gpu_register_flags target result)
  execute_process(COMMAND ${ROCM_DISPATCH_GPU_COMPILER} -dumpversion OUTPUT_VARIABLE version)
  string(REGEX MATCH "^[0-9]+" major "${version}")
  set(flags "")
  if(major LESS 22)
    # There `enter` is left to the inliner, which by default gives up on the longest kernels.
    list(APPEND flags -mllvm -inlinehint-threshold=1000000)
  endif()
  if(major EQUAL 19 AND target MATCHES "^gfx11")
    # WMMA needs runs of eight registers, which must be placed before single ones break them up.
    list(APPEND flags -mllvm -greedy-regclass-priority-trumps-globalness)
  elseif(major EQUAL 19 AND NOT target MATCHES "^gfx9")
    # Scheduling from both ends unpacks bf16 too far ahead.
    list(APPEND flags -mllvm -misched-bottomup)
  endif()
  set(${result} "${flags}" PARENT_SCOPE)
endfunction()

# Further arguments are compiler flags.
function(rocd_gpu_compile assembly source target family)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/*/*.hpp ${folder}/../common/*.hpp
    ${PROJECT_SOURCE_DIR}/include/rocm_dispatch/*.h)
  rocd_gpu_register_flags(${target} register_flags)
  # The source says what to unroll, to vectorise and to fuse: 4-bit results depend on the last.
  add_custom_command(OUTPUT ${assembly}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${ROCM_DISPATCH_GPU_COMPILER} ${ROCD_GPU_HIP_FLAGS}
      --offload-arch=${target} -DROCD_GPU_FAMILY=k${family}
      -O2 -fno-unroll-loops -fno-vectorize -fno-slp-vectorize
      -ffp-contract=off -fno-strict-aliasing -Wall -Wextra -Wshadow -Wno-missing-field-initializers
      $<$<BOOL:${ROCM_DISPATCH_WERROR}>:-Werror> ${register_flags} ${ARGN}
      -I${PROJECT_SOURCE_DIR}/kernels -I${PROJECT_SOURCE_DIR}/include
      -S ${source} -o ${assembly}
    DEPENDS ${source} ${headers}
    COMMENT "Compiling ${source} for ${target}" COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

function(rocd_gpu_link code_object target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;DEPENDS")
  add_custom_command(OUTPUT ${code_object}
    COMMAND ${ROCM_DISPATCH_GPU_COMPILER} --target=amdgcn-amd-amdhsa -mcpu=${target}
      ${ROCD_GPU_COMMON_FLAGS} -Qunused-arguments ${arg_SOURCES} -o ${code_object}
    DEPENDS ${arg_SOURCES} ${arg_DEPENDS}
    COMMENT "Linking ${code_object}" VERBATIM)
endfunction()

# A GPU's one file: the interface, and as data the code object of each folder with a kernels.hip.
# With LIKE it takes another target's assembly. Sets `assemblies` to those of the kernels.
function(rocd_gpu_file file target family)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "LIKE" "FLAGS")
  set(work ${CMAKE_CURRENT_BINARY_DIR}/${target})
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*/kernels.hip)
  set(assemblies "")
  set(modules "")
  set(embedding ".section .rodata\n")
  foreach(source IN LISTS sources ITEMS ${folder}/interface/interface.hip)
    cmake_path(GET source PARENT_PATH module)
    cmake_path(GET module FILENAME module)
    set(assembly ${work}/${module}.s)
    if(arg_LIKE)
      set(original ${CMAKE_CURRENT_BINARY_DIR}/${arg_LIKE}/${module}.s)
      add_custom_command(OUTPUT ${assembly} DEPENDS ${original}
        COMMAND sed s/amdhsa--${arg_LIKE}/amdhsa--${target}/ ${original} > ${assembly} VERBATIM)
    else()
      rocd_gpu_compile(${assembly} ${source} ${target} ${family} ${arg_FLAGS})
    endif()
    if(source IN_LIST sources)
      rocd_gpu_link(${work}/${module}.co ${target} SOURCES ${assembly})
      list(APPEND assemblies ${assembly})
      list(APPEND modules ${work}/${module}.co)
      set(name rocd_code_${module})
      string(APPEND embedding ".globl ${name}\n.type ${name}, @object\n${name}:\n"
        ".incbin \"${work}/${module}.co\"\n.size ${name}, . - ${name}\n")
    endif()
  endforeach()
  file(GENERATE OUTPUT ${work}/modules.s CONTENT "${embedding}")
  rocd_gpu_link(${file} ${target} SOURCES ${work}/interface.s ${work}/modules.s DEPENDS ${modules})
  set(assemblies ${assemblies} PARENT_SCOPE)
endfunction()
