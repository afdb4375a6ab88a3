#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "dispatch/device_state.hpp"

namespace rocd::impl {

/// The devices, first as sysfs predicts them and then, once it is up, as HIP numbers them.
class DeviceTable {
 public:
  struct Listing {
    std::vector<DeviceState*> gpus;
    DeviceState* cpu = nullptr;
    const Hip* hip = nullptr;  ///< Set once HIP has confirmed `gpus`.

    [[nodiscard]] std::vector<DeviceState*> all() const;
  };

  DeviceTable(Inventory& inventory, const ProviderRules& rules, Loader& loader,
              const std::string& sysroot)
      : inventory_(inventory),
        rules_(rules),
        loader_(loader),
        log_(loader.log()),
        sysroot_(sysroot) {}

  /// Does not initialise HIP.
  [[gnu::always_inline]] const Listing& listing() {
    const Listing* current = current_.load(std::memory_order_acquire);
    return current != nullptr ? *current : detect();
  }

  /// Initialises HIP if need be. Throws ROCD_NO_DEVICE.
  const Listing& confirmed_listing();

  /// Null if this process has not used HIP through this table.
  const Listing* confirmed_listing_if_any() const;

  /// True in a child forked after this table used a GPU. Freeing its state would call HIP.
  [[nodiscard]] bool holds_parents_gpus() const;

  const Machine& machine() {
    listing();
    return machine_;
  }

  /// For explanations. Throws ROCD_NO_DEVICE if there is no such device.
  DeviceState& find(rocd_device id);

  /// For work: a GPU is confirmed and usable, or this throws ROCD_NO_DEVICE.
  DeviceState& use(rocd_device id) {
    if (id.type == ROCD_DEVICE_CPU && is_live_) [[likely]]
      return *listing().cpu;
    return use_gpu(id);
  }

  /// Null for the CPU. A GPU must have come from `use`.
  const Hip* hip_for(const DeviceState& state) {
    return state.device.gpu ? listing().hip : nullptr;
  }

  /// Why nothing at all can run on the device.
  std::optional<Reason> obstacle(const DeviceState& state);

  DeviceState& recommended();

 private:
  const Listing& detect();
  const Listing& confirm();
  const Listing& publish(Listing listing);
  DeviceState& add_gpu(std::size_t ordinal, const Gpu& gpu);
  DeviceState& gpu_in(const Listing& listing, rocd_device id) const;
  DeviceState& use_gpu(rocd_device id);

  Inventory& inventory_;
  const ProviderRules& rules_;
  Loader& loader_;
  const Log& log_;
  const std::string& sysroot_;
  const bool is_live_ = inventory_.is_live();
  Machine machine_;
  std::mutex confirm_mutex_;
  // Superseded listings and states are kept, since other threads may still be reading them.
  std::deque<DeviceState> states_;
  std::deque<Listing> listings_;
  std::atomic<const Listing*> current_ = nullptr;
};

}  // namespace rocd::impl
