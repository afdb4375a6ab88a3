rocd_layer(rocd_dispatch
  SOURCES catalog.cpp context.cpp device_table.cpp dispatcher.cpp entry.cpp known_answer.cpp
    known_calls.cpp provider_rules.cpp ranking.cpp report.cpp scratch.cpp session.cpp
    setup_lock.cpp
  USES rocd_providers
  PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(rocd_dispatch PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
