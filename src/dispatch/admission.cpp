#include "dispatch/admission.hpp"

#include "dispatch/trial/known_answers.hpp"
#include "support/uncancellable.hpp"

namespace rocd::impl {
namespace {

std::optional<Reason> test_in_host(Context& context, DeviceState& state, const Entry& entry,
                                   const TestedKernel& kernel) {
  const Hip* hip = context.devices.hip_for(state);
  const RelaxedCapture relaxed(hip);
  try {
    require_known_answers({entry.candidate(), *entry.loaded(), state.device, hip}, kernel);
    return std::nullopt;
  } catch (const Declined& declined) {
    return kernel_failure(kernel, declined.reason());
  }
}

std::optional<Reason> test_kernel(Context& context, DeviceState& state, const Entry& entry,
                                  const TestedKernel& kernel) {
  try {
    if (context.prober.is_on()) {
      return context.prober.verdict_on(entry.candidate(), state.device, kernel).failure;
    }
  } catch (const Declined& declined) {
    // Nothing stands behind these kernels, so a missing helper or a full GPU must not bar them.
    context.log(ROCD_LOG_INFO, "{} is tested in this process, as {}", kernel.name(),
                declined.reason().message);
  }
  return test_in_host(context, state, entry, kernel);
}

[[gnu::cold, gnu::noinline]] void settle(Context& context, DeviceState& state, Entry& entry,
                                         const TestedKernel& kernel) {
  const std::lock_guard lock(entry.setup_mutex);
  Entry::KernelState& known = entry.state_of(kernel);
  if (known.is_settled) return;
  known.failure = test_kernel(context, state, entry, kernel);
  if (known.failure) {
    context.log(ROCD_LOG_WARN, "{}: {}", device_name(state.device.id), sentence(*known.failure));
  }
  known.is_settled = true;
}

}  // namespace

const Reason* failure_of(Context& context, DeviceState& state, Entry& entry,
                         const TestedKernel& kernel) {
  const Entry::KernelState& known = entry.state_of(kernel);
  if (!known.is_settled) [[unlikely]]
    settle(context, state, entry, kernel);
  return known.failure ? &*known.failure : nullptr;
}

std::optional<ProbeVerdict> known_verdict(Context& context, const DeviceState& state,
                                          const Entry& entry, const TestedKernel& kernel) {
  const Entry::KernelState& known = entry.state_of(kernel);
  if (known.is_settled) return ProbeVerdict{known.failure};
  return context.inventory->verdict(entry.candidate(), state.device, kernel);
}

Kernels& admit(Context& context, DeviceState& state, Entry& entry, rocd_op op) {
  const Uncancellable uncancellable;
  const std::lock_guard lock(entry.setup_mutex);
  if (Kernels* kernels = entry.ready(op)) return *kernels;
  if (const Reason* reason = entry.disabled(op)) throw Declined(*reason);

  const Candidate& candidate = entry.candidate();
  try {
    const bool probed = context.prober.applies_to(candidate);
    if (probed) {
      const ProbeVerdict verdict = context.prober.verdict_on(candidate, state.device, op);
      if (verdict.failure) throw Declined(*verdict.failure);
    }
    const RelaxedCapture relaxed(context.devices.hip_for(state));
    Kernels& kernels = entry.load(context.loader);
    if (auto* tested = dynamic_cast<SelfTestedKernels*>(&kernels)) {
      tested->load_code(op);
      if (!tested->gate) {
        tested->gate = [&context, &state, &entry](const TestedKernel& kernel) {
          return failure_of(context, state, entry, kernel);
        };
      }
    }
    if (candidate.unproven && !probed) {
      require_known_answers({candidate, kernels, state.device, context.devices.hip_for(state)}, op);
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

Kernels& admit_for(Context& context, DeviceState& state, Entry& entry, const Request& request) {
  if (commits_to_backward(entry.candidate(), request.problem)) {
    admit(context, state, entry, ROCD_OP_ATTENTION_BACKWARD);
  }
  return admit(context, state, entry, request.problem.op);
}

}  // namespace rocd::impl
