# The AVX512-BF16 pack over a model of its instructions, so that any CPU with AVX2 tests its pairs.
add_library(cpu_model OBJECT processor.cpp)
target_include_directories(cpu_model PUBLIC . ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(cpu_model PUBLIC rocd_headers)
target_compile_definitions(cpu_model PUBLIC
  __AVX512F__ __AVX512BF16__ __AVX512VNNI__ ROCD_CPU_ISA="x86-64-v3")
target_compile_options(cpu_model PUBLIC
  -march=x86-64-v3 -O1 -ffp-contract=off -fno-math-errno -fno-exceptions -Wno-psabi
  $<$<CXX_COMPILER_ID:Clang>:-Wno-keyword-macro>)

get_target_property(sources rocm_dispatch_cpu_x86-64-v4-bf16 SOURCES)
list(REMOVE_ITEM sources pairs/processor.cpp)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/cpu/)
add_library(rocm_dispatch_cpu_model MODULE ${sources})
target_link_libraries(rocm_dispatch_cpu_model PRIVATE cpu_model)
set_target_properties(cpu_model rocm_dispatch_cpu_model PROPERTIES
  UNITY_BUILD OFF POSITION_INDEPENDENT_CODE ON)
set_target_properties(rocm_dispatch_cpu_model PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/cpu_model)

set(pack $<TARGET_FILE:rocm_dispatch_cpu_model>)
rocd_operation_suite(operations_cpu_model SMALL PROVIDER builtin-cpu DEVICE cpu LIBRARY ${pack}
  ENVIRONMENT ROCM_DISPATCH_LIB_PATH=${pack})
