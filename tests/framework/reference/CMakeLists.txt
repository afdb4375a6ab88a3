# What the operations mean, written plainly. It shares no code with the library or its kernels.
add_library(rocd_reference STATIC attention.cpp elements.cpp four_bit.cpp gemm.cpp weights.cpp)
target_include_directories(rocd_reference PUBLIC ${PROJECT_SOURCE_DIR}/tests)
# The 4-bit format is defined by separately rounded f32 operations.
target_compile_options(rocd_reference PRIVATE -O2 -ffp-contract=off)

rocd_gtest(reference_tests SOURCES reference_test.cpp USES rocd_reference rocd_cases)
target_compile_definitions(reference_tests PRIVATE
  ROCD_CASE_DIR="${PROJECT_SOURCE_DIR}/tests/data/cases")
