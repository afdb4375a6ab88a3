#include "dispatch/context.hpp"

#include "dispatch/selection/inventory.hpp"
#include "dispatch/selection/replay.hpp"
#include "loader/setup_lock.hpp"

namespace rocd::impl {

Context::Context(const rocd_context_options& options)
    : settings(read_settings(options)),
      log(settings.log_level),
      loader(settings, log),
      prober(settings, loader),
      inventory(settings.snapshot.empty() ? make_live_inventory(settings, loader, prober)
                                          : read_snapshot(settings)),
      rules(inventory->provider_rules()),
      devices(*inventory, rules, loader, settings.sysroot),
      recorder(settings.record.empty() ? nullptr
                                       : std::make_unique<Recorder>(settings.record, log)) {
  log.set_callback(options.log, options.log_user);
}

Context::~Context() {
  const DeviceTable::Listing* listing = devices.confirmed_listing_if_any();
  if (listing == nullptr) return;
  for (DeviceState* state : listing->gpus) {
    try {
      state->discard_streams(*listing->hip);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the GPU keeps its memory.
    }
  }
}

HipChoice Context::runtime() {
  HipChoice choice = inventory->runtime();
  if (const Hip* hip = devices.listing().hip) choice.version = hip->version();
  return choice;
}

void Context::lend_threads(const Threads& threads) {
  const SetupLock lock;
  const Threads* lent = nullptr;
  for (const Threads& earlier : lent_storage_) {
    const bool same = earlier.parallel_for == threads.parallel_for &&
                      earlier.user == threads.user && earlier.count == threads.count;
    if (same) lent = &earlier;
  }
  if (lent == nullptr && threads.parallel_for != nullptr) {
    lent = &lent_storage_.emplace_back(threads);
  }
  lent_.store(lent, std::memory_order_release);
}

void Context::release_scratch() {
  host_scratch.release();
  const DeviceTable::Listing* listing = devices.confirmed_listing_if_any();
  if (listing == nullptr) return;
  for (DeviceState* state : listing->gpus) state->release_streams(*listing->hip);
}

}  // namespace rocd::impl
