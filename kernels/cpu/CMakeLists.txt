# One source, built into a plug-in per instruction set. Only Highway's headers are used.
set(sources
  provider.cpp
  attention/backward.cpp attention/cache_reader.cpp attention/forward.cpp
  attention/gradients.cpp attention/head.cpp attention/narrow.cpp attention/scorer.cpp
  attention/seen_keys.cpp attention/wide.cpp
  core/dots.cpp core/floating_point.cpp core/matrix.cpp core/team.cpp core/tile.cpp
  four_bit/dequantize.cpp four_bit/fused.cpp four_bit/matmul.cpp four_bit/quantize.cpp
  four_bit/weights.cpp
  gemm/blocked.cpp gemm/gemm.cpp gemm/skinny.cpp
  weights/convert.cpp weights/fused.cpp weights/import.cpp weights/integers.cpp weights/product.cpp
  weights/tile_reader.cpp)

# Instrumenting unrolled loops takes minutes.
set(optimisation -O3)
if(ROCM_DISPATCH_SANITIZE)
  set(optimisation -O1)
endif()

set(ROCM_DISPATCH_CPU_TARGETS all CACHE STRING
  "Instruction sets to build CPU kernels for: all, or a list such as x86-64;x86-64-v3")

set(choices all x86-64 x86-64-v3 x86-64-v4 x86-64-v4-bf16 aarch64)
foreach(isa IN LISTS ROCM_DISPATCH_CPU_TARGETS)
  if(NOT isa IN_LIST choices)
    message(FATAL_ERROR "ROCM_DISPATCH_CPU_TARGETS has \"${isa}\", which is none of ${choices}")
  endif()
endforeach()

function(rocd_cpu_pack isa)
  cmake_parse_arguments(PARSE_ARGV 1 own "" "" "FLAGS;SOURCES")
  if(NOT ROCM_DISPATCH_CPU_TARGETS STREQUAL "all" AND NOT isa IN_LIST ROCM_DISPATCH_CPU_TARGETS)
    return()
  endif()
  set(pack rocm_dispatch_cpu_${isa})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(${pack} MODULE ${sources} ${own_SOURCES})
  set_target_properties(${pack} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${ROCD_KERNEL_OUTPUT} LINK_DEPENDS ${exports})
  target_include_directories(${pack} PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
  target_include_directories(${pack} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_link_libraries(${pack} PRIVATE rocd_headers)
  target_compile_definitions(${pack} PRIVATE ROCD_CPU_ISA="${isa}")
  # The 4-bit format fixes every rounding, so only an explicit mul_add may fuse.
  target_compile_options(${pack} PRIVATE
    ${own_FLAGS} ${optimisation} -ffp-contract=off -fno-math-errno -fno-exceptions)
  target_link_options(${pack} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
  # Clang leaves a sanitizer's runtime to the executable.
  if(NOT ROCM_DISPATCH_SANITIZE)
    target_link_options(${pack} PRIVATE LINKER:-z,defs)
  endif()
  add_dependencies(rocd_kernels ${pack})
  install(TARGETS ${pack} LIBRARY DESTINATION ${ROCD_KERNEL_INSTALL_DIR})
  set_property(GLOBAL APPEND PROPERTY ROCD_CPU_ISAS ${isa})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # -march does not take back an -mavx2 or the like that an enclosing project has set.
  rocd_cpu_pack(x86-64 FLAGS -march=x86-64 -mno-sse3)
  rocd_cpu_pack(x86-64-v3 FLAGS -march=x86-64-v3 -mno-avx512f
    SOURCES four_bit/fixed_point.cpp gemm/swapped.cpp)
  rocd_cpu_pack(x86-64-v4 FLAGS -march=x86-64-v4 -mno-avx512bf16 -mno-avx512vnni)
  rocd_cpu_pack(x86-64-v4-bf16 FLAGS -march=x86-64-v4 -mavx512bf16 -mavx512vnni
    SOURCES four_bit/pairs.cpp four_bit/rounded.cpp gemm/skinny_pairs.cpp pairs/dots.cpp
      pairs/packing.cpp pairs/processor.cpp pairs/tile.cpp)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  rocd_cpu_pack(aarch64 FLAGS -march=armv8-a)
else()
  message(FATAL_ERROR "The CPU kernels need x86-64 or aarch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

get_property(built GLOBAL PROPERTY ROCD_CPU_ISAS)
if(NOT built)
  message(FATAL_ERROR
    "ROCM_DISPATCH_CPU_TARGETS is \"${ROCM_DISPATCH_CPU_TARGETS}\", which names none for this CPU")
endif()
