rocd_layer(rocd_dispatch
  # The last batch holds all that need the JSON library, which is slow to compile.
  SOURCES
    admission.cpp context.cpp device_state.cpp device_table.cpp dispatcher.cpp graph_scratch.cpp provider_names.cpp
    scratch.cpp self_test.cpp session.cpp setup_lock.cpp
    selection/catalog.cpp selection/entry.cpp selection/provider_rules.cpp selection/ranking.cpp
    selection/lineup.cpp selection/live_survey.cpp
    known_answers/attention.cpp known_answers/builder.cpp known_answers/calls.cpp
    known_answers/kernel_calls.cpp known_answers/products.cpp known_answers/runner.cpp
    known_answers/worked_attention.cpp
    probe/helper_process.cpp probe/prober.cpp probe/records.cpp probe/request.cpp
    probe/verdict_cache.cpp probe/worker.cpp
    trial/elements.cpp trial/workbench.cpp
    reports/diagnosis.cpp reports/homes.cpp reports/judgement.cpp reports/report.cpp reports/snapshot.cpp
    tuning/recorder.cpp tuning/result.cpp tuning/store.cpp tuning/trial_outputs.cpp
    tuning/tuned_order.cpp tuning/tuned_table.cpp tuning/tuner.cpp
  USES rocd_providers)
set_target_properties(rocd_dispatch PROPERTIES UNITY_BUILD_BATCH_SIZE 15)
target_include_directories(rocd_dispatch PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
