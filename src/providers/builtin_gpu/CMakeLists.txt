target_sources(rocd_providers PRIVATE discover.cpp kernel_table.cpp kernels.cpp plan.cpp plan_attention.cpp
  plan_products.cpp)
target_include_directories(rocd_providers PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
