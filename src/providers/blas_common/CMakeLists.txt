target_sources(rocd_providers PRIVATE
  column_major.cpp gpu_gemm.cpp hip_guards.cpp library_file.cpp tensile_data.cpp)
