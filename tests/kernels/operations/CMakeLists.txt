# Registers one run of the operation suite. MACHINE names a made-up machine, and OPS the operations
# of which the provider must serve a fair share; the others are then left out. LIBRARY is a file
# that must get every call.
function(rocd_operation_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SMALL" "PROVIDER;DEVICE;MACHINE;LIBRARY" "OPS;ENVIRONMENT")
  list(JOIN arg_OPS "," arg_OPS)
  set(flags "")
  foreach(option IN ITEMS PROVIDER DEVICE OPS LIBRARY)
    string(TOLOWER ${option} flag)
    if(arg_${option})
      list(APPEND flags --${flag}=${arg_${option}})
    endif()
  endforeach()
  if(arg_SMALL)
    list(APPEND flags --small)
  endif()
  set(environment ${ROCD_TEST_ENVIRONMENT})
  if(arg_MACHINE)
    list(APPEND environment ROCM_DISPATCH_SYSROOT=${ROCD_TEST_DIR}/machines/${arg_MACHINE})
  endif()
  list(APPEND environment ${arg_ENVIRONMENT})
  add_test(NAME ${name} COMMAND operation_tests --gtest_brief=1 ${flags})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
endfunction()

# Calls and the judging of their effects, for any test to use. It needs no GoogleTest.
add_library(rocd_trials STATIC
  attention_trial.cpp dropout_mask.cpp four_bit_trial.cpp gemm_trial.cpp operand.cpp placement.cpp
  target.cpp trial.cpp weights_trial.cpp)
target_link_libraries(rocd_trials PUBLIC rocm_dispatch rocd_reference rocd_cases)

add_executable(operation_tests
  attention_backward_test.cpp attention_draws.cpp attention_test.cpp four_bit_test.cpp gemm_test.cpp
  main.cpp weights_test.cpp)
target_link_libraries(operation_tests PRIVATE rocd_trials GTest::gtest)
add_dependencies(operation_tests rocd_kernels)
set_source_files_properties(operand.cpp PROPERTIES COMPILE_OPTIONS -O2)

rocd_real_gpu_test(operations_gpu
  COMMAND $<TARGET_FILE:operation_tests> --gtest_brief=1 --device=gpu --require-vendors)

# A run for each CPU pack whose instructions this processor has.
set(needs_x86-64-v3 avx2 bmi2 f16c fma)
set(needs_x86-64-v4 avx512bw avx512cd avx512dq avx512vl)
set(needs_x86-64-v4-bf16 ${needs_x86-64-v4} avx512_bf16 avx512_vnni)
file(STRINGS /proc/cpuinfo processor_flags REGEX "^flags" LIMIT_COUNT 1)
string(REPLACE " " ";" processor_flags "${processor_flags}")
get_property(isas GLOBAL PROPERTY ROCD_CPU_ISAS)
foreach(isa IN LISTS isas)
  set(missing ${needs_${isa}})
  list(REMOVE_ITEM missing ${processor_flags} "")
  if(NOT missing)
    set(pack $<TARGET_FILE:rocm_dispatch_cpu_${isa}>)
    rocd_operation_suite(operations_cpu_${isa} PROVIDER builtin-cpu DEVICE cpu LIBRARY ${pack}
      ENVIRONMENT ROCM_DISPATCH_LIB_PATH=${pack})
  endif()
endforeach()
