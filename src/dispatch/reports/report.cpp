#include "dispatch/reports/report.hpp"

#include "dispatch/dispatcher.hpp"
#include "dispatch/provider_names.hpp"
#include "dispatch/reports/diagnosis.hpp"
#include "dispatch/reports/judgement.hpp"
#include "support/json.hpp"

namespace rocd::impl {
namespace {

/// Rises when a member is removed or changes its meaning, and not when one is added.
constexpr int kSchema = 1;

Json to_json(const Reason& reason) {
  return {{"code", reason.code}, {"message", reason.message}, {"fix", reason.fix}};
}

Json to_json(const std::vector<Reason>& reasons) {
  Json list = Json::array();
  for (const Reason& reason : reasons) list.push_back(to_json(reason));
  return list;
}

Json to_json(const std::optional<Reason>& reason) { return reason ? to_json(*reason) : Json(); }

Json to_json(const Contender& contender, bool is_winner) {
  const auto time = [&](int64_t value) { return contender.samples > 0 ? Json(value) : Json(); };
  return {{"provider", contender.provider},           {"path", contender.path},
          {"variant", contender.variant_name},        {"winner", is_winner},
          {"median_ns", time(contender.median_ns)},   {"low_ns", time(contender.low_ns)},
          {"high_ns", time(contender.high_ns)},       {"samples", contender.samples},
          {"reason", to_json(contender.disqualified)}};
}

/// `unused` is why it is not followed.
Json to_json(const Tuning& tuning, const std::optional<Reason>& unused) {
  Json contenders = Json::array();
  for (const Contender& contender : tuning.contenders) {
    contenders.push_back(to_json(contender, contenders.size() == tuning.winner));
  }
  return {{"class", tuning.problem_class},
          {"problem", tuning.problem},
          {"file", tuning.file},
          {"contenders", contenders},
          {"reason", to_json(unused)}};
}

Json describe_tunings(DeviceState& state) {
  std::multimap<std::string, const Tuning*> by_class;
  for_each_op_and_type([&](rocd_op op, rocd_type type) {
    for (const TunedOrder* tuned : state.catalog.route(op, type).tuned.all()) {
      by_class.emplace(tuned->tuning.problem_class, &tuned->tuning);
    }
  });
  Json list = Json::array();
  for (const auto& [name, tuning] : by_class) list.push_back(to_json(*tuning, tuning->why_void));
  return list;
}

Json describe_call(const DeviceState& state, const Problem& problem) {
  return {{"schema", kSchema},
          {"device", device_name(state.device.id)},
          {"arch", state.device.arch},
          {"op", op_name(problem.op)},
          {"problem", summary(problem)}};
}

std::string version_text(const Candidate& candidate) {
  return candidate.version == Version{} ? "" : candidate.version.str();
}

std::vector<Reason> notes_on(const Verdict& verdict, rocd_op op) {
  const Entry& entry = *verdict.entry;
  std::vector<Reason> notes = entry.candidate().notes;
  notes.insert(notes.end(), verdict.notes.begin(), verdict.notes.end());
  const Reason* fallback = entry.first_fallback(op);
  if (fallback != nullptr && entry.disabled(op) == nullptr) {
    notes.push_back(
        {fallback->code, "it passed an earlier call on: " + fallback->message, fallback->fix});
  }
  return notes;
}

Json describe_choices(Context& context, DeviceState& state) {
  Json choices = Json::array();
  for_each_op_and_type([&](rocd_op op, rocd_type type) {
    const Judgement judgement = judge_typical(context, state, op, type);
    const Entry* chosen = judgement.chosen;
    Json choice = {{"op", op_name(op)},
                   {"type", type_name(type)},
                   {"provider", chosen != nullptr ? Json(chosen->name()) : Json()},
                   {"path", chosen != nullptr ? chosen->candidate().file.path : ""},
                   {"provisional", judgement.provisional}};
    if (chosen == nullptr) choice["reason"] = to_json(judgement.reason_for_none());
    choices.push_back(std::move(choice));
  });
  return choices;
}

/// `gpu` is the device's description, perhaps improved by ROCm SMI.
Json describe_device(Context& context, DeviceState& state, const Gpu* gpu) {
  const Device& device = state.device;
  Json json = {
      {"id", device_name(device.id)},
      {"arch", device.arch},
      {"physical_arch", gpu != nullptr ? gpu->physical_arch : device.arch},
      {"target", gpu != nullptr ? gpu->target.str() : device.arch},
      {"name", gpu != nullptr ? gpu->name : device.cpu.name},
      {"memory_bytes", gpu != nullptr ? gpu->memory_bytes : device.cpu.memory_bytes},
      {"compute_units", gpu != nullptr ? gpu->compute_units : context.threads(device.cpu).count},
      {"wave_size", gpu != nullptr ? gpu->wave_size : 0},
      {"recommended", &state == &context.devices.recommended()}};
  if (gpu != nullptr) json["pci_address"] = gpu->pci_address;
  if (const auto obstacle = context.devices.obstacle(state)) json["unusable"] = to_json(*obstacle);
  json["choices"] = describe_choices(context, state);
  json["tunings"] = describe_tunings(state);
  return json;
}

void describe_runtime(Context& context, Json& json) {
  HipChoice choice = context.runtime();
  const Machine& machine = context.devices.machine();
  const bool could_use_hip = !machine.gpus.empty() || machine.wsl || !machine.findings.empty();
  if (choice.problem && !could_use_hip) choice.problem->fix.clear();
  json["runtime"] = nullptr;
  if (choice.file) {
    json["runtime"] = {{"path", choice.file->path},
                       {"origin", choice.file->origin},
                       {"version", choice.version ? choice.version->str() : ""},
                       {"rocm_version", choice.rocm_version},
                       {"loaded", choice.already_loaded}};
  }
  if (choice.problem) json["runtime_problem"] = to_json(*choice.problem);
  json["rejected_runtimes"] = Json::array();
  for (const auto& [path, reason] : choice.rejected) {
    json["rejected_runtimes"].push_back({{"path", path}, {"reason", to_json(reason)}});
  }
}

Json describe_diagnosis(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back(to_json(finding.reason));
    list.back()["severity"] = finding.is_error ? "error" : "warning";
  }
  return list;
}

/// Parts that do not apply are empty.
Json check_row(const DeviceState& state, const Entry* entry, const char* op, const char* type,
               const TestResult& result) {
  constexpr const char* kOutcomes[] = {"passed", "failed", "declined"};
  return {{"device", device_name(state.device.id)},
          {"provider", entry != nullptr ? entry->name() : ""},
          {"path", entry != nullptr ? entry->candidate().file.path : ""},
          {"op", op},
          {"type", type},
          {"outcome", kOutcomes[static_cast<int>(result.outcome)]},
          {"message", result.message}};
}

void check_device(Context& context, DeviceState& state, const char* provider, Json& results) {
  for_each_op_and_type([&](rocd_op op, rocd_type type) {
    const auto add = [&](const Entry* entry, const TestResult& result) {
      results.push_back(check_row(state, entry, op_name(op), type_name(type), result));
    };
    const std::vector<Entry*>& viable = state.catalog.route(op, type).viable;
    if (viable.empty() && provider == nullptr) {
      add(nullptr,
          {Outcome::kFailed, sentence(judge_typical(context, state, op, type).reason_for_none())});
    }
    const Problem problem{.op = op};
    for (Entry* entry : viable) {
      if (!is_permitted(entry->candidate(), {problem, context.rules, provider})) continue;
      add(entry, test_entry(context, state, *entry, op, type, Extent::kEveryKernel));
    }
  });
}

}  // namespace

std::string explain_call(Context& context, const Call& call) {
  const rocd_op op = call.problem.op;
  DeviceState& state = context.devices.find(call.device);
  if (call.options.provider != nullptr) require_known_provider(context, call.options.provider);
  const Judgement judgement = judge(context, state, request_for(context, call));
  Json json = describe_call(state, call.problem);
  json.update({{"chosen", nullptr}, {"tuning", nullptr}, {"candidates", Json::array()}});
  if (const Entry* chosen = judgement.chosen) {
    json["chosen"] = {{"provider", chosen->name()},
                      {"path", chosen->candidate().file.path},
                      {"version", version_text(chosen->candidate())},
                      {"provisional", judgement.provisional},
                      {"tuned", judgement.follows_tuning()}};
  }
  if (const TunedOrder* tuned = judgement.tuned) {
    json["tuning"] = to_json(tuned->tuning, judgement.tuning_unused);
  }
  for (const Verdict& verdict : judgement.verdicts) {
    const Candidate& candidate = verdict.entry->candidate();
    json["candidates"].push_back({{"provider", candidate.provider},
                                  {"path", candidate.file.path},
                                  {"version", version_text(candidate)},
                                  {"origin", candidate.file.origin},
                                  {"accepted", verdict.accepted},
                                  {"reason", to_json(verdict.reason)},
                                  {"notes", to_json(notes_on(verdict, op))}});
  }
  return dump(json);
}

std::string report_tuning(Context& context, const Call& call, const TuneOutcome& outcome) {
  Json json = describe_call(context.devices.find(call.device), call.problem);
  json["tuning"] = to_json(outcome.tuning, outcome.not_stored);
  return dump(json);
}

std::string describe_machine(Context& context, uint32_t flags) {
  const bool diagnoses = (flags & ROCD_DESCRIBE_DIAGNOSE) != 0;
  const std::vector<Reason> faults = diagnoses ? try_choices(context) : std::vector<Reason>();
  const bool ask_smi = (flags & ROCD_DESCRIBE_SMI) != 0 && context.inventory->is_live();
  const DeviceTable::Listing& listing = context.devices.listing();
  std::vector<Gpu> gpus;
  gpus.reserve(listing.gpus.size());
  for (const DeviceState* state : listing.gpus) gpus.push_back(*state->device.gpu);
  if (ask_smi && !context.devices.machine().gpus.empty()) {
    if (void* smi = context.loader.load_smi()) add_smi_details(smi, gpus);
  }

  Json json = {{"schema", kSchema}, {"version", kLibraryVersion.str()}};
  describe_runtime(context, json);
  std::vector<Reason> findings = context.inventory->warnings();
  for (const Reason& finding : context.devices.machine().findings) findings.push_back(finding);
  json["findings"] = to_json(findings);
  json["visibility"] = context.devices.machine().visibility_steps;
  json["devices"] = Json::array();
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    json["devices"].push_back(describe_device(context, *listing.gpus[i], &gpus[i]));
  }
  json["devices"].push_back(describe_device(context, *listing.cpu, nullptr));
  json["providers"] = provider_names(context);
  if (diagnoses) json["diagnosis"] = describe_diagnosis(diagnose(context, faults));
  if ((flags & ROCD_DESCRIBE_SNAPSHOT) != 0) json["snapshot"] = write_snapshot(context, faults);
  return dump(json);
}

std::string check_providers(Context& context, const rocd_device* device, const char* provider) {
  if (provider != nullptr) require_known_provider(context, provider);
  context.prober.retry_failures();
  Json results = Json::array();
  if (device != nullptr) {
    check_device(context, context.devices.use(*device), provider, results);
    return dump({{"schema", kSchema}, {"results", results}});
  }
  for (const DeviceState* state : context.devices.listing().all()) {
    try {
      check_device(context, context.devices.use(state->device.id), provider, results);
    } catch (const Error& error) {
      results.push_back(check_row(*state, nullptr, "", "", {Outcome::kFailed, error.what()}));
    }
  }
  return dump({{"schema", kSchema}, {"results", results}});
}

}  // namespace rocd::impl
