// A machine saved as JSON: its devices, and what inspection and the probe found of its libraries.
// Replaying one goes through the same ranking and the same provider limits as a real call.
#pragma once

#include <memory>
#include <string>

#include "dispatch/selection/inventory.hpp"

namespace rocd::impl {

inline constexpr int kSnapshotFormat = 1;
inline constexpr std::size_t kMaxSnapshotBytes = 16 << 20;

// Both throw ROCD_INVALID_ARGUMENT.
std::unique_ptr<Inventory> parse_snapshot(std::string_view content, const Settings& settings);
std::unique_ptr<Inventory> read_snapshot(const Settings& settings);

}  // namespace rocd::impl
