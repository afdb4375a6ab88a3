target_sources(rocd_providers PRIVATE magma.cpp)
