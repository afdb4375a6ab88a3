#include "dispatch/dispatcher.hpp"

#include <algorithm>

#include "dispatch/known_answer.hpp"
#include "dispatch/session.hpp"
#include "dispatch/setup_lock.hpp"

namespace rocd::impl {
namespace {

std::vector<std::string> forced_providers(const Context& context, const Call& call) {
  if (call.options.provider != nullptr) return {call.options.provider};
  return context.rules.forced(call.problem.op);
}

/// One call's walk along its route. What only first uses and failures need is kept out of line.
template <Purpose kPurpose>
class Dispatch {
 public:
  Dispatch(Context& context, const Call& call, void* stream)
      : context_(context),
        call_(call),
        request_(request_for(context, call)),
        state_(context.devices.use(call.device)),
        route_(state_.catalog.route(call.problem.op, call.problem.type)),
        session_(context, state_, stream) {}

  Served run() {
    if (kPurpose == Purpose::kRun) session_.check_pointers(call_);
    const TunedOrder* tuned = route_.tuned.empty() || is_deterministic(call_.problem)
                                  ? nullptr
                                  : route_.tuned_for(call_.problem, threads());
    for (Entry* entry : tuned != nullptr ? tuned->viable : route_.viable) {
      try {
        if (Kernels* kernels = kernels_if_accepted(*entry)) {
          session_.launch.variant = tuned != nullptr && tuned->winner == entry ? tuned->variant : 0;
          return serve(*entry, *kernels);
        }
        if (entry->candidate().file.is_override) warn_of_unused_override(*entry);
      } catch (const Declined& declined) {
        note_retreat(*entry, declined.reason());
      } catch (const Error& error) {
        // rocd_prepare may have passed over this one, and readied a later one.
        if (error.status() != ROCD_NOT_PREPARED) throw;
        if (!unprepared_) unprepared_ = std::current_exception();
      }
    }
    refuse();
  }

 private:
  [[nodiscard]] int threads() const { return context_.threads_in_class(state_.device); }

  Kernels* kernels_if_accepted(Entry& entry) {
    Kernels* kernels = entry.ready(call_.problem.op);
    if (!entry.accepts(request_)) return nullptr;
    const bool lacks_backward = commits_to_backward(entry.candidate(), call_.problem) &&
                                entry.ready(ROCD_OP_ATTENTION_BACKWARD) == nullptr;
    return kernels != nullptr && !lacks_backward ? kernels : first_use(entry);
  }

  [[gnu::cold, gnu::noinline]] Kernels* first_use(Entry& entry) {
    if (session_.capturing()) {
      fail(ROCD_NOT_PREPARED,
           "the stream is capturing, and {} is not loaded yet; call rocd_prepare first",
           entry.name());
    }
    Kernels& kernels = admit_for(context_, state_, entry, request_);
    // A plug-in knows more of its limits once it is loaded.
    return entry.accepts(request_) ? &kernels : nullptr;
  }

  Served serve(const Entry& entry, Kernels& kernels) {
    Launch& launch = session_.launch;
    const rocd_call_options& options = call_.options;
    const uint64_t bytes = kernels.workspace_bytes(call_.problem, launch);
    const bool uses_scratch =
        options.workspace == nullptr && (options.flags & ROCD_CALL_NO_SCRATCH) == 0;
    if (kPurpose == Purpose::kPlan) {
      kernels.prepare(call_.problem, launch);
      if (uses_scratch) session_.use_scratch(bytes);
      return {entry.name(), bytes};
    }

    if (uses_scratch) {
      session_.use_scratch(bytes);
    } else if (options.workspace_bytes >= bytes) {
      launch.workspace = options.workspace;
      launch.workspace_bytes = options.workspace_bytes;
    } else {
      fail(ROCD_INVALID_ARGUMENT, "options.workspace_bytes is {}, but {} needs {} for this call",
           options.workspace_bytes, entry.name(), bytes);
    }
    if (context_.log.enabled(ROCD_LOG_TRACE)) trace(entry, kernels);
    kernels.launch(call_.problem, launch);
    if (call_.dropout != nullptr && call_.problem.op == ROCD_OP_ATTENTION_FORWARD) {
      call_.dropout->mask_id = entry.candidate().dropout_mask_id;
    }
    if (context_.recorder && !is_deterministic(call_.problem)) {
      context_.recorder->note(call_, state_.device, threads());
    }
    return {entry.name(), bytes};
  }

  [[gnu::cold, gnu::noinline]] void trace(const Entry& entry, const Kernels& kernels) const {
    const int variant = session_.launch.variant;
    context_.log(ROCD_LOG_TRACE, "{}: {} runs {}{}", device_name(call_.device), entry.name(),
                 summary(call_.problem),
                 variant != 0 ? ", as " + kernels.variant_name(call_.problem, variant) : "");
  }

  [[gnu::noinline]] void warn_of_unused_override(Entry& entry) const {
    Reason reason;
    if (!is_permitted(entry.candidate(), request_) || !entry.should_warn(call_.problem.op) ||
        entry.accepts(request_, Why(reason))) {
      return;
    }
    context_.log(ROCD_LOG_WARN, "{}: {}, from ROCM_DISPATCH_LIB_PATH, declines {}: {}",
                 device_name(call_.device), title(entry.candidate()), summary(call_.problem),
                 reason.message);
  }

  [[gnu::cold, gnu::noinline]] void note_retreat(Entry& entry, const Reason& reason) {
    context_.log(entry.note_retreat(call_.problem.op, reason) ? ROCD_LOG_WARN : ROCD_LOG_DEBUG,
                 "{}: {} cannot serve {}: {}", device_name(call_.device), title(entry.candidate()),
                 op_name(call_.problem.op), sentence(reason));
    retreats_.emplace_back(&entry, reason);
  }

  [[noreturn, gnu::cold, gnu::noinline]] void refuse() const {
    if (unprepared_) std::rethrow_exception(unprepared_);
    require_known_forced_providers(context_, call_);
    const std::vector<std::string> forced = forced_providers(context_, call_);
    std::vector<std::string> verdicts;
    for (const Entry* entry : route_.all) {
      if (!forced.empty() && !is_permitted(entry->candidate(), request_)) continue;
      Reason reason;
      if (entry->accepts(request_, Why(reason))) {
        const auto retreat = std::ranges::find(retreats_, entry, &Retreat::first);
        if (retreat != retreats_.end()) reason = retreat->second;
      }
      verdicts.push_back(text("{}: {}", title(entry->candidate()), sentence(reason)));
    }
    fail(ROCD_UNSUPPORTED, "{} serve {} on {} ({}). {}",
         forced.empty() ? "no provider can" : "the forced provider " + join(forced) + " cannot",
         summary(call_.problem), device_name(call_.device), state_.device.arch,
         verdicts.empty() ? "It has no such operation for this device" : join(verdicts, "; "));
  }

  using Retreat = std::pair<const Entry*, Reason>;

  Context& context_;
  const Call& call_;
  Request request_;
  DeviceState& state_;
  const Route& route_;
  Session session_;
  std::vector<Retreat> retreats_;
  std::exception_ptr unprepared_;
};

}  // namespace

Served run_call(Context& context, const Call& call, void* stream) {
  return call.has_work ? Dispatch<Purpose::kRun>(context, call, stream).run() : Served{};
}

Served prepare_call(Context& context, const Call& call, void* stream) {
  return call.has_work ? Dispatch<Purpose::kPlan>(context, call, stream).run() : Served{};
}

Kernels& admit_for(Context& context, DeviceState& state, Entry& entry, const Request& request) {
  if (commits_to_backward(entry.candidate(), request.problem)) {
    admit(context, state, entry, ROCD_OP_ATTENTION_BACKWARD);
  }
  return admit(context, state, entry, request.problem.op);
}

Kernels& admit(Context& context, DeviceState& state, Entry& entry, rocd_op op) {
  const std::lock_guard lock(entry.setup_mutex);
  if (Kernels* kernels = entry.ready(op)) return *kernels;
  if (const Reason* reason = entry.disabled(op)) throw Declined(*reason);

  const Candidate& candidate = entry.candidate();
  try {
    const bool probed = context.prober.applies_to(candidate);
    if (probed) context.prober.require_pass(candidate, state.device, op);
    // A forked child must not find the CPU kernels half loaded. Other libraries cannot load under
    // this lock: their constructors may register fork handlers, which waits for a pending fork.
    std::optional<SetupLock> holding_off_fork;
    if (!state.device.gpu && candidate.builtin) holding_off_fork.emplace();
    Kernels& kernels = entry.load(context.loader);
    if (candidate.unproven && !probed) {
      const Hip* hip = state.device.gpu ? context.devices.listing().hip : nullptr;
      require_known_answers({candidate, kernels, state.device, hip}, op);
    }
    context.log(ROCD_LOG_INFO, "{}: {} is ready for {}", device_name(state.device.id),
                title(candidate), op_name(op));
    entry.enable(op);
    return kernels;
  } catch (const Declined& declined) {
    // Nothing stands behind the built-in kernels, so the next call tries them again.
    if (!candidate.builtin) entry.disable(op, declined.reason());
    throw;
  }
}

std::vector<std::string> provider_names(Context& context) {
  std::vector<std::string> names;
  for (const Provider* provider : providers()) {
    if (provider->name != nullptr) {
      names.emplace_back(provider->name);
      continue;
    }
    for (DeviceState* state : context.devices.listing().all()) {
      for (const Entry* entry : state->catalog.entries_of(*provider))
        names.emplace_back(entry->name());
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void require_known_forced_providers(Context& context, const Call& call) {
  for (const std::string& name : forced_providers(context, call)) {
    require_known_provider(context, name);
  }
}

void require_known_provider(Context& context, std::string_view name) {
  const std::vector<std::string> known = provider_names(context);
  const auto matches = [&](const std::string& other) { return same_name(name, other); };
  if (std::ranges::any_of(known, matches)) return;
  fail(ROCD_INVALID_ARGUMENT, "there is no provider \"{}\"; the providers are {}", name,
       join(known));
}

}  // namespace rocd::impl
