#include "dispatch/reports/report.hpp"

#include "dispatch/admission.hpp"
#include "dispatch/reports/homes.hpp"
#include "dispatch/reports/judgement.hpp"
#include "dispatch/selection/replay.hpp"
#include "dispatch/selection/snapshot_format.hpp"
#include "loader/steady_files.hpp"

namespace rocd::impl {
namespace {

using namespace snapshot;

void hide_homes(Json& json, const HomeFilter& filter) {
  if (json.is_structured()) {
    for (Json& item : json) hide_homes(item, filter);
  } else if (auto* value = json.get_ptr<std::string*>()) {
    *value = filter.apply(*value);
  }
}

void add_libraries(Context& context, DeviceState& state, std::vector<Library>& libraries) {
  for (const Provider* provider : providers()) {
    for (const Entry* entry : state.catalog.entries_of(*provider)) {
      const Candidate& candidate = entry->candidate();
      Library library{device_name(state.device.id), finder_name(*provider), candidate,
                      candidate.saved_state()};
      for (const rocd_op op : kOps) {
        if (candidate.rejection || (candidate.operations & ROCD_BIT(op)) == 0) continue;
        const auto tried = experience_of(context, state, *entry, op);
        if (tried && !candidate.builtin) library.tried.push_back({op, tried->failure});
      }
      for (const TestedKernel& kernel : candidate.tested_kernels()) {
        const auto tried = known_verdict(context, state, *entry, kernel);
        if (tried) library.tried.push_back({kernel.op, tried->failure, kernel.name()});
      }
      libraries.push_back(std::move(library));
    }
  }
}

void add_tunings(DeviceState& state, std::vector<SavedTuning>& tunings) {
  for_each_op_and_type([&](rocd_op op, rocd_type type) {
    for (const TunedOrder* tuned : state.catalog.route(op, type).tuned.all()) {
      tunings.push_back({device_name(state.device.id), op, type, tuned->tuning});
    }
  });
}

}  // namespace

std::string write_snapshot(Context& context, const std::vector<Reason>& faults) {
  Contents all{.kind = std::string(kKind),
               .format = kSnapshotFormat,
               .written_by = kLibraryVersion,
               .provider_rules = context.inventory->provider_rules(),
               .warnings = context.inventory->warnings(),
               .faults = faults,
               .machine = context.devices.machine(),
               .runtime = context.runtime()};
  all.machine.cpu.usable_threads = context.threads(all.machine.cpu).count;
  all.machine.gpus.clear();
  all.tunings.emplace();
  for (DeviceState* state : context.devices.listing().all()) {
    if (state->device.gpu) all.machine.gpus.push_back(*state->device.gpu);
    add_libraries(context, *state, all.libraries);
    add_tunings(*state, *all.tunings);
  }
  Json json = JsonWriter::write(all);
  const SteadyFiles steady;
  hide_homes(json, HomeFilter());
  return dump(json);
}

}  // namespace rocd::impl
