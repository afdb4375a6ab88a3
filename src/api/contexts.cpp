#include "api/boundary.hpp"
#include "ops/sized_struct.hpp"

using namespace rocd::impl;

rocd_status rocd_context_create(const rocd_context_options* options, rocd_context** context) {
  return guarded(__func__, [&] {
    required(context, "context") = nullptr;
    const rocd_context_options given = options_or_defaults(options);
    check_bits(given.flags, ROCD_CONTEXT_IGNORE_ENVIRONMENT, "options.flags");
    check_bits(given.reserved, 0, "options.reserved");
    *context = new rocd_context(given);
  });
}

void rocd_context_destroy(rocd_context* context) {
  if (context == nullptr) return;
  const Uncancellable uncancellable;
  if (CallingThread::enter() != nullptr && !context->devices.holds_parents_gpus()) {
    return delete context;
  }
  // Kept reachable, so that a leak checker has nothing to report.
  static constinit std::atomic<rocd_context*> abandoned = nullptr;
  context->abandoned_before = abandoned.exchange(context);
}

rocd_status rocd_set_log_callback(rocd_context* context, rocd_log_fn log, void* user) {
  return guarded(__func__, [&] { resolve(context).log.set_callback(log, user); });
}

rocd_status rocd_set_parallel_for(rocd_context* context, rocd_parallel_for_fn parallel_for,
                                  void* user, int32_t threads) {
  return guarded(__func__, [&] {
    if (parallel_for != nullptr && (threads < 1 || threads > kMaxThreads)) {
      reject("threads is {}; it must be from 1 to {}", threads, kMaxThreads);
    }
    resolve(context).lend_threads({parallel_for, user, threads});
  });
}

rocd_status rocd_release_scratch(rocd_context* context) {
  return guarded(__func__, [&] { resolve(context).release_scratch(); });
}
