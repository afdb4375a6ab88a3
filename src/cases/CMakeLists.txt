rocd_layer(rocd_cases
  SOURCES case_file.cpp problem_text.cpp record.cpp safetensors.cpp
  USES rocd_ops)
