// The verdict on every candidate for one call, with nothing loaded.
#pragma once

#include <optional>
#include <vector>

#include "dispatch/context.hpp"

namespace rocd::impl {

struct Verdict {
  Entry* entry;
  bool accepted;
  std::optional<Reason> reason;  ///< Why it was rejected, or why it is not first.
  std::vector<Reason> notes;     ///< On kernels of its own that give way to another.
};

struct Judgement {
  std::vector<Verdict> verdicts;
  Entry* chosen = nullptr;
  bool provisional = false;  ///< The choice has yet to be probed, or with probing off, loaded.
  const TunedOrder* tuned = nullptr;    ///< The result for the call's class, followed or not.
  std::optional<Reason> tuning_unused;  ///< Why that does not decide.

  [[nodiscard]] bool follows_tuning() const { return tuned != nullptr && !tuning_unused; }

  /// What best explains that nothing was chosen: the verdict on the last resort.
  [[nodiscard]] Reason reason_for_none() const;
};

Judgement judge(Context& context, DeviceState& state, const Request& request);

/// For a plain, small call.
Judgement judge_typical(Context& context, DeviceState& state, rocd_op op, rocd_type type);

/// What this process, or an earlier probe, has found by trying the candidate.
std::optional<ProbeVerdict> experience_of(Context& context, const DeviceState& state,
                                          const Entry& entry, rocd_op op);

}  // namespace rocd::impl
