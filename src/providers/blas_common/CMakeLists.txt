target_sources(rocd_providers PRIVATE
  addend.cpp column_major.cpp dequantized.cpp gpu_gemm.cpp handles.cpp hazards.cpp
  releases.cpp tensile_data.cpp)
