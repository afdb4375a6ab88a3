#include "dispatch/reports/judgement.hpp"

#include <algorithm>

#include "dispatch/admission.hpp"
#include "dispatch/selection/candidate_order.hpp"
#include "loader/steady_files.hpp"
#include "ops/known_call.hpp"

namespace rocd::impl {
namespace {

/// The verdict on the kernel that would run, or else on the first. `passed_over` gets the failures
/// of those before it.
std::optional<ProbeVerdict> experience_of_kernels(Context& context, const DeviceState& state,
                                                  const Entry& entry, const Problem& problem,
                                                  std::vector<Reason>& passed_over) {
  std::vector<Reason> failures;
  for (const TestedKernel* kernel : entry.candidate().kernels_for(problem)) {
    std::optional<ProbeVerdict> tried = known_verdict(context, state, entry, *kernel);
    if (!tried || !tried->failure) {
      passed_over = std::move(failures);
      return tried;
    }
    failures.push_back(*tried->failure);
  }
  return ProbeVerdict{failures.at(0)};
}

std::optional<ProbeVerdict> experience_for(Context& context, const DeviceState& state,
                                           const Entry& entry, const Problem& problem,
                                           std::vector<Reason>& notes) {
  if (!entry.candidate().tested_kernels().empty()) {
    return experience_of_kernels(context, state, entry, problem, notes);
  }
  std::optional<ProbeVerdict> tried = experience_of(context, state, entry, problem.op);
  if (!commits_to_backward(entry.candidate(), problem) || (tried && tried->failure)) return tried;
  const auto backward = experience_of(context, state, entry, ROCD_OP_ATTENTION_BACKWARD);
  return !backward || backward->failure ? backward : tried;
}

std::optional<Reason> why_tuning_is_unused(const Judgement& judgement, const Problem& problem) {
  const TunedOrder& tuned = *judgement.tuned;
  if (tuned.tuning.why_void) return tuned.tuning.why_void;
  if (is_deterministic(problem)) return Reason{"tuning_ignored", "the call is deterministic", {}};
  if (judgement.chosen == tuned.winner) return std::nullopt;
  const auto verdict = std::ranges::find(judgement.verdicts, tuned.winner, &Verdict::entry);
  return Reason{"tuning_ignored", "its winner does not serve: " + verdict->reason->message,
                verdict->reason->fix};
}

}  // namespace

Reason Judgement::reason_for_none() const {
  const Verdict* best = nullptr;
  for (const Verdict& verdict : verdicts) {
    if (best == nullptr || verdict.entry->candidate().provider.starts_with("builtin")) {
      best = &verdict;
    }
  }
  return best != nullptr ? *best->reason : Reason{"not_found", "no provider has it", {}};
}

std::optional<ProbeVerdict> experience_of(Context& context, const DeviceState& state,
                                          const Entry& entry, rocd_op op) {
  if (const Reason* reason = entry.disabled(op)) return ProbeVerdict{*reason};
  if (entry.candidate().builtin || entry.ready(op) != nullptr) return ProbeVerdict{};
  return context.inventory->verdict(entry.candidate(), state.device, op);
}

Judgement judge(Context& context, DeviceState& state, const Request& request) {
  const SteadyFiles steady;
  const Problem& problem = request.problem;
  const std::optional<Reason> obstacle = context.devices.obstacle(state);
  const Route& route = state.catalog.route(problem.op, problem.type);
  Judgement judgement{.tuned = route.tuned_for(problem, context.threads_in_class(state.device))};
  CandidateOrder candidates_in_order(route, route.all, problem,
                                     is_deterministic(problem) ? nullptr : judgement.tuned);
  while (Entry* entry = candidates_in_order.next()) {
    Reason reason;
    const Why why(reason);
    bool accepted = entry->accepts(request, why) && (!obstacle || why.decline(*obstacle));
    std::vector<Reason> notes;
    const auto tried =
        accepted ? experience_for(context, state, *entry, problem, notes) : std::nullopt;
    if (tried && tried->failure) accepted = why.decline(*tried->failure);
    if (accepted && judgement.chosen == nullptr) {
      judgement.chosen = entry;
      judgement.provisional = !tried;
      judgement.verdicts.push_back({entry, true, std::nullopt, notes});
      continue;
    }
    if (accepted && !precedes(judgement.chosen->candidate(), entry->candidate(), problem, why)) {
      why.decline("outranked", "{} goes first: tuning found it the fastest for calls like this",
                  title(judgement.chosen->candidate()));
      why.fix("rocm-dispatch tune --clear returns to the default order");
    }
    judgement.verdicts.push_back({entry, accepted, reason, notes});
  }
  if (judgement.tuned != nullptr)
    judgement.tuning_unused = why_tuning_is_unused(judgement, problem);
  return judgement;
}

Judgement judge_typical(Context& context, DeviceState& state, rocd_op op, rocd_type type) {
  const Problem problem = operation_of(op).known_call(op, type, 0)->sample(state.device.id);
  return judge(context, state, {problem, context.rules});
}

}  // namespace rocd::impl
