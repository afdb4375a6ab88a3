#include "dispatch/dispatcher.hpp"

#include <algorithm>

#include "dispatch/admission.hpp"
#include "dispatch/provider_names.hpp"
#include "dispatch/selection/candidate_order.hpp"
#include "dispatch/session.hpp"

namespace rocd::impl {
namespace {

/// What went wrong for the candidates that a call has passed over.
struct Failures {
  using Fallback = std::pair<const Entry*, Reason>;

  std::vector<Fallback> fallbacks;
  std::exception_ptr unprepared;
  bool touched_outputs = false;  ///< No status may then promise otherwise.
};

// What only first uses and failures need is kept out of line, so that `walk` stays small.

/// Null if, once loaded, it declines after all.
[[gnu::cold, gnu::noinline]] Kernels* first_use(Context& context, DeviceState& state, Entry& entry,
                                                const Call& call, bool capturing) {
  if (capturing) {
    fail(ROCD_NOT_PREPARED,
         "the stream is capturing, and {} is not loaded yet; call rocd_prepare first",
         entry.name());
  }
  const Request request = request_for(context, call);
  Kernels& kernels = admit_for(context, state, entry, request);
  // A plug-in knows more of its limits once it is loaded.
  return entry.accepts(request) ? &kernels : nullptr;
}

[[gnu::cold, gnu::noinline]] void trace_launch(const Context& context, const Entry& entry,
                                               const Call& call, int variant) {
  context.log(ROCD_LOG_TRACE, "{}: {} runs {}{}", device_name(call.device), entry.name(),
              summary(call.problem),
              variant != 0 ? ", as " + entry.loaded()->variant_name(call.problem, variant) : "");
}

[[gnu::noinline]] void warn_of_unused_override(const Context& context, Entry& entry,
                                               const Call& call) {
  const Request request = request_for(context, call);
  Reason reason;
  if (!is_permitted(entry.candidate(), request) || !entry.should_warn(call.problem.op) ||
      entry.accepts(request, Why(reason))) {
    return;
  }
  context.log(ROCD_LOG_WARN, "{}: {}, from ROCM_DISPATCH_LIB_PATH, declines {}: {}",
              device_name(call.device), title(entry.candidate()), summary(call.problem),
              reason.message);
}

/// Takes the exception being handled, and throws it again unless the next candidate may be tried.
[[gnu::cold, gnu::noinline]] void note_failure(const Context& context, Entry& entry,
                                               const Call& call, const Error& error,
                                               std::unique_ptr<Failures>& failures) {
  const auto* declined = dynamic_cast<const Declined*>(&error);
  if (declined == nullptr && error.status() != ROCD_NOT_PREPARED) {
    if (failures && failures->touched_outputs) fail(ROCD_LAUNCH_FAILED, "{}", error.what());
    throw;
  }
  if (!failures) failures = std::make_unique<Failures>();
  failures->touched_outputs |= dynamic_cast<const DeclinedLate*>(&error) != nullptr;
  if (declined == nullptr) {
    // rocd_prepare may have passed over this one, and readied a later one.
    if (!failures->unprepared) failures->unprepared = std::current_exception();
    return;
  }
  const Reason& reason = declined->reason();
  context.log(entry.note_fallback(call.problem.op, reason) ? ROCD_LOG_WARN : ROCD_LOG_DEBUG,
              "{}: {} cannot serve {}: {}", device_name(call.device), title(entry.candidate()),
              op_name(call.problem.op), sentence(reason));
  failures->fallbacks.emplace_back(&entry, reason);
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_call(Context& context, DeviceState& state,
                                                        const Call& call,
                                                        const Failures* failures) {
  const Uncancellable uncancellable;
  const bool touched = failures != nullptr && failures->touched_outputs;
  if (failures != nullptr && failures->unprepared && !touched) {
    std::rethrow_exception(failures->unprepared);
  }
  require_known_forced_providers(context, call);
  const std::vector<std::string> forced = forced_providers(context, call);
  const Request request = request_for(context, call);
  std::vector<std::string> verdicts;
  for (const Entry* entry : state.catalog.route(call.problem.op, call.problem.type).all) {
    if (!forced.empty() && !is_permitted(entry->candidate(), request)) continue;
    Reason reason;
    if (entry->accepts(request, Why(reason)) && failures != nullptr) {
      const auto fallback =
          std::ranges::find(failures->fallbacks, entry, &Failures::Fallback::first);
      if (fallback != failures->fallbacks.end()) reason = fallback->second;
    }
    verdicts.push_back(text("{}: {}", title(entry->candidate()), sentence(reason)));
  }
  fail(touched ? ROCD_LAUNCH_FAILED : ROCD_UNSUPPORTED, "{} serve {} on {} ({}). {}",
       forced.empty() ? "no provider can" : "the forced provider " + join(forced) + " cannot",
       summary(call.problem), device_name(call.device), state.device.arch,
       verdicts.empty() ? "It has no such operation for this device" : join(verdicts, "; "));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_workspace(const Call& call, const Entry& entry,
                                                             uint64_t bytes) {
  reject("options.workspace_bytes is {}, but {} needs {} for this call",
         call.options.workspace_bytes, entry.name(), bytes);
}

template <class Session>
[[gnu::always_inline]] inline Kernels* kernels_if_accepted(Context& context, DeviceState& state,
                                                           Entry& entry, const Call& call,
                                                           Session& session) {
  Kernels* kernels = entry.ready(call.problem.op);
  if (!entry.accepts_as_viable(request_for(context, call))) [[unlikely]]
    return nullptr;
  const bool lacks_backward = commits_to_backward(entry.candidate(), call.problem) &&
                              entry.ready(ROCD_OP_ATTENTION_BACKWARD) == nullptr;
  if (kernels != nullptr && !lacks_backward) [[likely]]
    return kernels;
  session.expect_vendor();
  return first_use(context, state, entry, call, session.capturing());
}

[[gnu::always_inline]] inline bool uses_scratch(const rocd_call_options& options) {
  return options.workspace == nullptr && (options.flags & ROCD_CALL_NO_SCRATCH) == 0;
}

/// The caller's workspace, or else the library's scratch.
template <class Session>
[[gnu::always_inline]] inline void* workspace_for(const Call& call, const Entry& entry,
                                                  Session& session, uint64_t bytes) {
  if (uses_scratch(call.options)) [[likely]]
    return bytes > 0 ? session.scratch(bytes) : nullptr;
  if (call.options.workspace_bytes < bytes) refuse_workspace(call, entry, bytes);
  return call.options.workspace;
}

bool plan_and_launch(const Entry& entry, Kernels& kernels, const Call& call, GpuSession& session) {
  struct Lender final : Workspace {
    Lender(const Entry& to, const Call& of, GpuSession& in) : entry(to), call(of), session(in) {
      likely = uses_scratch(call.options) ? session.likely_scratch() : call.options.workspace;
    }
    void* reserve(uint64_t bytes) override { return workspace_for(call, entry, session, bytes); }

    const Entry& entry;
    const Call& call;
    GpuSession& session;
  } lender(entry, call, session);
  return kernels.plan_and_launch(call.problem, session.launch, lender);
}

bool plan_and_launch(const Entry&, Kernels&, const Call&, CpuSession&) { return false; }

/// Returns the size of the workspace, if it is preparing.
template <Purpose kPurpose, class Session>
[[gnu::always_inline]] inline uint64_t serve(Context& context, DeviceState& state,
                                             const Entry& entry, Kernels& kernels, const Call& call,
                                             Session& session) {
  Launch& launch = session.launch;
  if (kPurpose == Purpose::kRun && context.log.enabled(ROCD_LOG_TRACE)) {
    trace_launch(context, entry, call, launch.variant);
  }
  if (kPurpose == Purpose::kPlan || !plan_and_launch(entry, kernels, call, session)) {
    session.expect_vendor();
    const uint64_t bytes = kernels.workspace_bytes(call.problem, launch);
    if (kPurpose == Purpose::kPlan) {
      kernels.prepare(call.problem, launch);
      if (uses_scratch(call.options)) workspace_for(call, entry, session, bytes);
      return bytes;
    }
    launch.workspace = workspace_for(call, entry, session, bytes);
    launch.workspace_bytes = uses_scratch(call.options) ? bytes : call.options.workspace_bytes;
    kernels.launch(call.problem, launch);
  }
  if (call.dropout_mask_id != nullptr && call.problem.op == ROCD_OP_ATTENTION_FORWARD)
      [[unlikely]] {
    *call.dropout_mask_id = entry.candidate().dropout_mask_id;
  }
  if (context.recorder && !is_deterministic(call.problem)) [[unlikely]] {
    context.recorder->note(call, state.device, context.threads_in_class(state.device));
  }
  return 0;
}

/// `next` gives each candidate in turn, and then null.
template <Purpose kPurpose, class Session, class Next>
[[gnu::always_inline]] inline Served walk(Context& context, DeviceState& state, const Call& call,
                                          Session& session, const TunedOrder* tuned, Next next) {
  std::unique_ptr<Failures> failures;
  while (Entry* entry = next()) {
    try {
      if (Kernels* kernels = kernels_if_accepted(context, state, *entry, call, session))
          [[likely]] {
        if (tuned != nullptr) session.launch.variant = tuned->winner == entry ? tuned->variant : 0;
        return {entry->name(), serve<kPurpose>(context, state, *entry, *kernels, call, session)};
      }
      if (entry->candidate().file.is_override) warn_of_unused_override(context, *entry, call);
    } catch (const Error& error) {
      note_failure(context, *entry, call, error, failures);
    }
  }
  refuse_call(context, state, call, failures.get());
}

/// On either device, in the order that the call's shape and tuning give.
template <Purpose kPurpose>
[[gnu::noinline]] Served walk_in_order(Context& context, DeviceState& state, const Route& route,
                                       const Call& call, void* stream) {
  const TunedOrder* tuned = nullptr;
  if (!route.tuned.empty() && !is_deterministic(call.problem)) {
    tuned = route.tuned_for(call.problem, context.threads_in_class(state.device));
  }
  CandidateOrder order(route, route.viable, call.problem, tuned);
  return in_session(context, state, call, stream, kPurpose, [&](auto& session) {
    return walk<kPurpose>(context, state, call, session, tuned, [&] { return order.next(); });
  });
}

}  // namespace

[[gnu::flatten]] Served run_call(Context& context, const Call& call, void* stream) {
  if (!call.has_work) [[unlikely]]
    return {};
  DeviceState& state = context.devices.use(call.device);
  const Route& route = state.catalog.route(call.problem.op, call.problem.type);
  if (state.device.gpu || route.ranks_by_shape || !route.tuned.empty()) [[unlikely]] {
    return walk_in_order<Purpose::kRun>(context, state, route, call, stream);
  }
  // Only on the CPU can a call be so short that ordering the candidates would show.
  CpuSession session(context, state);
  auto at = route.viable.begin();
  return walk<Purpose::kRun>(context, state, call, session, nullptr,
                             [&] { return at != route.viable.end() ? *at++ : nullptr; });
}

Served prepare_call(Context& context, const Call& call, void* stream) {
  if (!call.has_work) return {};
  DeviceState& state = context.devices.use(call.device);
  const Route& route = state.catalog.route(call.problem.op, call.problem.type);
  return walk_in_order<Purpose::kPlan>(context, state, route, call, stream);
}

}  // namespace rocd::impl
