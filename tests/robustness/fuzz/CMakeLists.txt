option(ROCM_DISPATCH_LIBFUZZER "Link the fuzz targets with libFuzzer, as tools/fuzz.sh does" OFF)

set(seed_libraries "")
foreach(style gnu sysv)
  set(library fuzz_seed_${style})
  add_library(${library} MODULE ../../unit/loader/library.c)
  target_compile_definitions(${library} PRIVATE DEFINES=leaf VALUE=1 CALLS=getpid WITH_CONTENTS)
  target_compile_options(${library} PRIVATE -fno-sanitize=all -g0)
  target_link_options(${library} PRIVATE -fno-sanitize=all -s -nostartfiles
    LINKER:-z,noseparate-code,-z,norelro,--hash-style=${style},-soname,libleaf.so.1,--default-symver)
  list(APPEND seed_libraries $<TARGET_FILE:${library}>)
endforeach()

set(seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds)
file(GLOB cases CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/data/cases/*.safetensors)
add_custom_command(OUTPUT ${seeds}/elf/0
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${seeds}
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
    ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py ${seeds} ${seed_libraries}
  DEPENDS seeds.py ../../libraries/aiter/aiter_files.py ${cases} fuzz_seed_gnu fuzz_seed_sysv
  COMMENT "Writing the fuzz targets' seeds" VERBATIM)
add_custom_target(fuzz_seeds DEPENDS ${seeds}/elf/0)

add_library(fuzz_driver OBJECT fuzz.cpp)
target_link_libraries(fuzz_driver PRIVATE rocd_support)
if(ROCM_DISPATCH_LIBFUZZER)
  target_link_options(fuzz_driver INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_driver PRIVATE mutator.cpp)
endif()

# Builds NAME.cpp as fuzz_NAME. Without libFuzzer, it is a test of that many seeded mutations.
function(fuzz_target name layer mutations)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_driver ${layer})
  add_dependencies(fuzz_${name} fuzz_seeds)
  if(NOT ROCM_DISPATCH_LIBFUZZER)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${seeds}/${name} ${mutations})
  endif()
endfunction()

fuzz_target(target_id rocd_platform 20000)
fuzz_target(visibility rocd_platform 10000)
fuzz_target(topology rocd_platform 2000)
fuzz_target(bundle rocd_loader 5000)
fuzz_target(elf rocd_loader 2000)
fuzz_target(case_file rocd_cases 2000)
fuzz_target(verdict rocd_dispatch 3000)
fuzz_target(record "rocd_cases;rocd_ops" 3000)
fuzz_target(stored rocd_dispatch 2000)
fuzz_target(snapshot rocd_dispatch 400)
fuzz_target(archive rocd_providers 1000)
