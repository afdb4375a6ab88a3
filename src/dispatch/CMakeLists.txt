rocd_layer(rocd_dispatch
  # The last batch holds all that need the JSON library, which is slow to compile.
  SOURCES
    catalog.cpp context.cpp device_table.cpp dispatcher.cpp entry.cpp provider_rules.cpp
    ranking.cpp scratch.cpp session.cpp setup_lock.cpp survey.cpp
    diagnosis.cpp elements.cpp helper_process.cpp judgement.cpp known_answer.cpp
    known_attention.cpp known_builder.cpp known_calls.cpp probe.cpp probe_worker.cpp
    verdict_cache.cpp
    report.cpp snapshot.cpp tuning/recorder.cpp tuning/result.cpp tuning/store.cpp
    tuning/trial_outputs.cpp tuning/tuned_order.cpp tuning/tuned_table.cpp tuning/tuner.cpp
    tuning/workbench.cpp
  USES rocd_providers
  PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(rocd_dispatch PROPERTIES UNITY_BUILD_BATCH_SIZE 11)
target_include_directories(rocd_dispatch PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
