#pragma once

#include <optional>

#include "dispatch/scratch.hpp"
#include "dispatch/selection/catalog.hpp"

namespace rocd::impl {

/// Everything that a context keeps for one device.
class DeviceState {
 public:
  DeviceState(Device described, Inventory& inventory, const ProviderRules& rules, const Log& log)
      : device(std::move(described)), catalog(device, inventory, rules, log) {}

  const Device device;
  Catalog catalog;
  StreamTable streams;

  /// For a stream that is idle and about to be destroyed. The device must be current.
  void forget_stream(const Hip& hip, void* stream);

  /// Frees what every stream holds, but for what a graph uses. Calls may be running meanwhile.
  void release_streams(const Hip& hip);

  /// As the context ends: waits for queued work and frees all. An unused GPU is left alone.
  void discard_streams(const Hip& hip);

 private:
  /// For an idle stream whose `scratch` is locked. The libraries drop their handles for `stream`.
  void release(const Hip& hip, StreamScratch& scratch, std::optional<void*> stream);
};

}  // namespace rocd::impl
