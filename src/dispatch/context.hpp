#pragma once

#include <atomic>
#include <deque>

#include "dispatch/device_table.hpp"
#include "dispatch/probe/prober.hpp"
#include "dispatch/ranking/provider_rules.hpp"
#include "dispatch/scratch.hpp"
#include "dispatch/tuning/recorder.hpp"
#include "loader/loader.hpp"
#include "platform/thread_pool.hpp"
#include "support/log.hpp"
#include "support/settings.hpp"

namespace rocd::impl {

/// Who runs CPU work.
struct Threads {
  rocd_parallel_for_fn parallel_for;
  void* user;
  int32_t count;
};

/// What a rocd_context is: its settings, and all that has been found and loaded under them.
class Context {
 public:
  explicit Context(const rocd_context_options& options);
  ~Context();

  const Settings settings;
  Log log;
  Loader loader;
  Prober prober;
  const std::unique_ptr<Inventory> inventory;
  const ProviderRules rules;
  DeviceTable devices;
  HostScratch host_scratch;
  const std::unique_ptr<Recorder> recorder;  ///< Null unless problems are being recorded.

  /// The HIP runtime, with its exact version once it is running.
  HipChoice runtime();

  [[nodiscard]] Threads threads(const Cpu& cpu) const {
    if (const Threads* lent = lent_.load(std::memory_order_acquire)) [[unlikely]]
      return *lent;
    return {pool_parallel_for, nullptr,
            settings.num_threads > 0 ? settings.num_threads : cpu.usable_threads};
  }

  /// The number of threads as a class of problem counts it: 0 for a GPU.
  [[nodiscard]] int threads_in_class(const Device& device) const {
    return device.gpu ? 0 : threads(device.cpu).count;
  }

  /// A null function returns to the library's own pool.
  void lend_threads(const Threads& threads);

  void release_scratch();

 private:
  std::deque<Threads> lent_storage_;  // A running call may still be reading an earlier one.
  std::atomic<const Threads*> lent_ = nullptr;
};

}  // namespace rocd::impl
