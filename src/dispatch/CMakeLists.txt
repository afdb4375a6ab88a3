rocd_layer(rocd_dispatch
  SOURCES catalog.cpp context.cpp device_table.cpp diagnosis.cpp dispatcher.cpp entry.cpp
    helper_process.cpp judgement.cpp known_answer.cpp known_attention.cpp known_builder.cpp
    known_calls.cpp probe.cpp probe_worker.cpp
    provider_rules.cpp ranking.cpp report.cpp scratch.cpp session.cpp setup_lock.cpp snapshot.cpp
    survey.cpp verdict_cache.cpp
  USES rocd_providers
  PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(rocd_dispatch PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
