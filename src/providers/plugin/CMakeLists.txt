target_sources(rocd_providers PRIVATE plugin.cpp)
