rocd_layer(rocd_cases
  SOURCES case_file.cpp invented_data.cpp problem_text.cpp record.cpp safetensors.cpp
  USES rocd_ops)
