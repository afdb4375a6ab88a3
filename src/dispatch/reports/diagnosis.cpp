#include "dispatch/reports/diagnosis.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "dispatch/admission.hpp"
#include "dispatch/provider_names.hpp"
#include "dispatch/reports/judgement.hpp"

namespace rocd::impl {
namespace {

Reason about(const std::string& subject, const Reason& reason) {
  return {reason.code, subject + ": " + reason.message, reason.fix};
}

std::string subject_of(const DeviceState& state, const Candidate& candidate) {
  return text("{}: {}", device_name(state.device.id), title(candidate));
}

/// Follows the fallback chain, as a call would, until a library is left standing.
std::optional<Reason> try_choice(Context& context, DeviceState& state, rocd_op op, rocd_type type) {
  while (Entry* entry = judge_typical(context, state, op, type).chosen) {
    const TestResult result = test_entry(context, state, *entry, op, type, Extent::kUsualCalls);
    if (result.outcome != Outcome::kFailed) break;
    if (entry->disabled(op) != nullptr) continue;
    return about(subject_of(state, entry->candidate()),
                 {"test_failed", result.message, "rocm-dispatch check"});
  }
  return std::nullopt;
}

class Doctor {
 public:
  explicit Doctor(Context& context) : context_(context) {}

  std::vector<Finding> examine(const std::vector<Reason>& faults) {
    for (const Reason& warning : context_.inventory->warnings()) add(false, warning);
    for (const Reason& finding : context_.devices.machine().findings) {
      add(finding.code != "visibility_list_cut", finding);
    }
    for (const Reason& fault : faults) add(true, fault);
    examine_rules();
    const DeviceTable::Listing& listing = context_.devices.listing();
    if (!listing.gpus.empty()) examine_runtimes();
    for (DeviceState* state : listing.all()) examine_device(*state);
    return std::move(findings_);
  }

 private:
  void add(bool is_error, const Reason& reason) {
    if (!seen_.insert(reason.message).second) return;
    const auto first_warning = std::ranges::find(findings_, false, &Finding::is_error);
    findings_.insert(is_error ? first_warning : findings_.end(), {is_error, reason});
  }

  void examine_rules() {
    for (const std::string& name : context_.rules.names()) {
      try {
        require_known_provider(context_, name);
      } catch (const Error& error) {
        add(false, {"unknown_provider", text("ROCM_DISPATCH_PROVIDER: {}", error.what()),
                    "unset ROCM_DISPATCH_PROVIDER"});
      }
    }
  }

  /// A runtime that merely lost to another is no fault.
  void examine_runtimes() {
    for (const auto& [path, reason] : context_.inventory->runtime().rejected) {
      if (reason.code != "second_hip_runtime") add(false, about(path, reason));
    }
  }

  void examine_device(DeviceState& state) {
    if (const auto obstacle = context_.devices.obstacle(state)) return add(true, *obstacle);
    std::map<std::string, std::pair<Reason, std::vector<std::string>>> unserved;
    for_each_op_and_type([&](rocd_op op, rocd_type type) {
      const Judgement judgement = judge_typical(context_, state, op, type);
      for (const Verdict& verdict : judgement.verdicts) examine(state, *verdict.entry, op, type);
      if (judgement.chosen != nullptr) return;
      const Reason reason = judgement.reason_for_none();
      auto& [cause, work] = unserved[reason.message];
      cause = reason;
      work.push_back(text("{} {}", op_name(op), type_name(type)));
    });
    for (const auto& [message, entry] : unserved) {
      add(true,
          about(text("{}: nothing serves {}", device_name(state.device.id), join(entry.second)),
                entry.first));
    }
  }

  void examine(DeviceState& state, const Entry& entry, rocd_op op, rocd_type type) {
    const Candidate& candidate = entry.candidate();
    const std::string subject = subject_of(state, candidate);
    for (const Reason& note : candidate.notes) {
      constexpr std::string_view kFaults[] = {"executable_stack", "truncated_file", "damaged_file"};
      if (std::ranges::count(kFaults, note.code) > 0) add(false, about(subject, note));
    }
    if (candidate.rejection) {
      if (is_missed(state, candidate, op, type)) add(false, about(subject, *candidate.rejection));
    } else if (const auto tried = experience_of(context_, state, entry, op)) {
      if (tried->failure) add(false, about(subject, *tried->failure));
    }
    for (const TestedKernel& kernel : candidate.tested_kernels()) {
      if (kernel.op != op || kernel.type != type) continue;
      const auto tried = known_verdict(context_, state, entry, kernel);
      if (tried && tried->failure) add(false, about(subject, *tried->failure));
    }
  }

  /// Whether someone installed this file and is getting nothing of its kind in its place. Wheels
  /// hold builds for many machines, and a system's BLAS was not installed for us.
  static bool is_missed(DeviceState& state, const Candidate& candidate, rocd_op op,
                        rocd_type type) {
    if (candidate.file.path.empty() || !(state.device.gpu || candidate.file.is_override)) {
      return false;
    }
    return std::ranges::none_of(state.catalog.route(op, type).all, [&](const Entry* other) {
      const Candidate& sibling = other->candidate();
      return sibling.provider == candidate.provider && !sibling.rejection &&
             sibling.file.is_override >= candidate.file.is_override;
    });
  }

  Context& context_;
  std::vector<Finding> findings_;
  std::set<std::string> seen_;
};

}  // namespace

TestResult test_entry(Context& context, DeviceState& state, Entry& entry, rocd_op op,
                      rocd_type type, Extent extent) {
  try {
    const Hip* hip = context.devices.hip_for(state);
    std::optional<CurrentDevice> current;
    if (hip != nullptr) current.emplace(*hip, state.device.id.id);
    Kernels& kernels = admit(context, state, entry, op);
    std::vector<std::string> failures;
    for (const TestedKernel& kernel : entry.candidate().tested_kernels()) {
      if (extent != Extent::kEveryKernel || kernel.op != op || kernel.type != type) continue;
      const Reason* failure = failure_of(context, state, entry, kernel);
      if (failure != nullptr) failures.push_back(failure->message);
    }
    if (!failures.empty()) return {Outcome::kFailed, join(failures, "; ")};
    return run_known_answers({entry.candidate(), kernels, state.device, hip}, op, type);
  } catch (const Error& error) {
    return {Outcome::kFailed, error.what()};
  }
}

std::vector<Reason> try_choices(Context& context) {
  if (!context.inventory->is_live()) return context.inventory->recorded_faults();
  context.prober.retry_failures();
  // That the runtime then finds no GPU would be the same finding again.
  const bool runtime_will_choke = std::ranges::count(context.devices.machine().findings,
                                                     "override_malformed", &Reason::code) > 0;
  std::vector<Reason> faults;
  for (const DeviceState* predicted : context.devices.listing().all()) {
    if (context.devices.obstacle(*predicted) || (predicted->device.gpu && runtime_will_choke))
      continue;
    try {
      DeviceState& state = context.devices.use(predicted->device.id);
      std::optional<Reason> fault;
      for_each_op_and_type([&](rocd_op op, rocd_type type) {
        if (!fault) fault = try_choice(context, state, op, type);
      });
      if (fault) faults.push_back(*fault);
    } catch (const Error& error) {
      faults.push_back({"runtime_failed", error.what(), "sudo dmesg | grep -i -e amdgpu -e kfd"});
    }
  }
  return faults;
}

std::vector<Finding> diagnose(Context& context, const std::vector<Reason>& faults) {
  std::vector<Finding> findings = Doctor(context).examine(faults);
  if (const auto problem = context.prober.cache_problem()) findings.push_back({false, *problem});
  return findings;
}

}  // namespace rocd::impl
