rocd_layer(rocd_dispatch
  # The last batch holds all that need the JSON library, which is slow to compile.
  SOURCES
    admission.cpp context.cpp device_state.cpp device_table.cpp dispatcher.cpp graph_scratch.cpp
    provider_names.cpp scratch.cpp session.cpp tuner.cpp
    ranking/provider_rules.cpp ranking/ranking.cpp
    trial/known_answers.cpp trial/trial_device.cpp trial/trial_outputs.cpp
    probe/helper_process.cpp probe/prober.cpp probe/records.cpp
    probe/verdict_cache.cpp probe/worker.cpp
    selection/candidate_order.cpp selection/catalog.cpp selection/entry.cpp
    selection/live_inventory.cpp selection/tuned_table.cpp
    selection/replay.cpp tuning/recorder.cpp tuning/result.cpp tuning/store.cpp
    reports/diagnosis.cpp reports/homes.cpp reports/judgement.cpp reports/report.cpp
    reports/snapshot.cpp
  USES rocd_providers rocd_cases)
set_target_properties(rocd_dispatch PROPERTIES UNITY_BUILD_BATCH_SIZE 14)
