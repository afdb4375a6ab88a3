#include "dispatch/context.hpp"

#include "dispatch/setup_lock.hpp"

namespace rocd::impl {
namespace {

/// Also lets queued work finish before the libraries' handles go. An unused GPU is left alone.
void discard_scratch(DeviceState& state, const Hip& hip) {
  std::optional<CurrentDevice> current;
  state.streams.for_each([&](StreamScratch& scratch) {
    if (!current) {
      current.emplace(hip, state.device.id.id);
      if (hip.hipDeviceSynchronize() != hip::kSuccess) hip.hipGetLastError();
    }
    scratch.discard(hip);
  });
}

/// For an idle stream of the current device, whose `scratch` is locked.
void release_stream(DeviceState& state, const Hip& hip, StreamScratch& scratch,
                    std::optional<void*> vendors_stream) {
  scratch.release(hip);
  if (vendors_stream) {
    for (Kernels* kernels : state.catalog.loaded()) kernels->forget_stream(*vendors_stream);
  }
  scratch.user.reset();
}

}  // namespace

Context::Context(const rocd_context_options& options)
    : settings(read_settings(options)),
      log(settings.log_level),
      loader(settings, log),
      prober(settings, loader),
      survey(make_survey(settings, loader, prober)),
      rules(survey->provider_rules()),
      devices(*survey, rules, loader, settings.sysroot),
      recorder(settings.record.empty() ? nullptr
                                       : std::make_unique<Recorder>(settings.record, log)) {
  log.set_callback(options.log, options.log_user);
}

Context::~Context() {
  const DeviceTable::Listing* listing = devices.confirmed_listing_if_any();
  if (listing == nullptr) return;
  for (DeviceState* state : listing->gpus) {
    try {
      discard_scratch(*state, *listing->hip);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the GPU keeps its memory.
    }
  }
}

HipChoice Context::runtime() {
  HipChoice choice = survey->runtime();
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

void Context::forget_stream(DeviceState& state, const Hip& hip, void* stream) {
  StreamScratch& scratch = state.streams.get(stream);
  const std::lock_guard lock(scratch.mutex);
  scratch.retire_if_captured();
  release_stream(state, hip, scratch, stream);
  state.streams.forget(stream);
}

void Context::release_scratch() {
  host_scratch.release();
  const DeviceTable::Listing* listing = devices.confirmed_listing_if_any();
  if (listing == nullptr) return;
  const Hip& hip = *listing->hip;
  for (DeviceState* state : listing->gpus) {
    state->streams.for_each([&](StreamScratch& scratch) {
      const std::lock_guard lock(scratch.mutex);
      if (!scratch.user) return;
      // The host may have destroyed the stream, so wait for the whole device.
      const CurrentDevice current(hip, state->device.id.id);
      hip.check(hip.hipDeviceSynchronize(), "wait for the device");
      // This handle also names other threads' streams, which may be in use.
      const bool shared = reinterpret_cast<uintptr_t>(*scratch.user) == hip::kPerThreadStream;
      release_stream(*state, hip, scratch, shared ? std::nullopt : scratch.user);
    });
  }
}

}  // namespace rocd::impl
