# Kept off the search path: only the dispatch benchmarks name it.
add_library(rocm_dispatch_nothing MODULE nothing_provider.c)
target_link_libraries(rocm_dispatch_nothing PRIVATE rocd_headers)

add_executable(rocm_dispatch_cold_start cold_start.cpp)
target_link_libraries(rocm_dispatch_cold_start PRIVATE rocm_dispatch ${CMAKE_DL_LIBS})
set_target_properties(rocm_dispatch_cold_start PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)

# Only what is timed, and filling the operands, repays the time to optimise it.
set(timed array.cpp dispatch.cpp limits.cpp)
set(untimed attention.cpp contest.cpp four_bit.cpp gemm.cpp hip_timer.cpp json.cpp main.cpp
  operation.cpp peer.cpp table.cpp)
set_source_files_properties(${timed} PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

add_executable(rocm_dispatch_bench ${timed} ${untimed})
target_compile_options(rocm_dispatch_bench PRIVATE -Og)
add_dependencies(rocm_dispatch_bench rocm_dispatch_cold_start rocm_dispatch_nothing)
target_link_libraries(rocm_dispatch_bench PRIVATE
  rocm_dispatch nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(rocm_dispatch_bench PRIVATE
  ROCD_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  ROCD_COLD_START="$<TARGET_FILE:rocm_dispatch_cold_start>"
  ROCD_CROWDED_MACHINE="${PROJECT_BINARY_DIR}/tests/machines/crowded"
  ROCD_NOTHING_PROVIDER="$<TARGET_FILE:rocm_dispatch_nothing>"
  ROCD_PEER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/peers/serve.py")
