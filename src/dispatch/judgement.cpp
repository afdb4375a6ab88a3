#include "dispatch/judgement.hpp"

#include "dispatch/known_calls.hpp"

namespace rocd::impl {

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
  return context.survey->verdict(entry.candidate(), state.device, op);
}

Judgement judge(Context& context, DeviceState& state, const Request& request) {
  const Problem& problem = request.problem;
  const std::optional<Reason> obstacle = context.devices.obstacle(state);
  Judgement judgement;
  for (Entry* entry : state.catalog.route(problem.op, problem.type).all) {
    Reason reason;
    const Why why(reason);
    bool accepted = entry->accepts(request, why) && (!obstacle || why.decline(*obstacle));
    const auto tried = accepted ? experience_of(context, state, *entry, problem.op) : std::nullopt;
    if (tried && tried->failure) accepted = why.decline(*tried->failure);
    if (accepted && judgement.chosen == nullptr) {
      judgement.chosen = entry;
      judgement.provisional = !tried;
      judgement.verdicts.push_back({entry, true, std::nullopt});
      continue;
    }
    if (accepted) {
      precedes(judgement.chosen->candidate(), entry->candidate(), problem.op, problem.type, why);
    }
    judgement.verdicts.push_back({entry, accepted, reason});
  }
  return judgement;
}

Judgement judge_typical(Context& context, DeviceState& state, rocd_op op, rocd_type type) {
  const Problem problem = known_call(op, type, 0)->sample(state.device.id);
  return judge(context, state, {problem, context.rules});
}

}  // namespace rocd::impl
