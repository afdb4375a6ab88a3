file(GLOB planners CONFIGURE_DEPENDS plan_*.cpp)
target_sources(rocd_providers PRIVATE discover.cpp kernel_table.cpp kernels.cpp plan.cpp ${planners})
