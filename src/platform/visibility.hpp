// The variables that hide and reorder GPUs. The two levels of the runtime read them differently.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::impl {

struct Selection {
  std::vector<std::size_t> indices;       ///< Into the GPUs given, in their new order.
  std::optional<std::string> stopped_at;  ///< The entry at which the runtime gives up the list.
};

/// ROCR_VISIBLE_DEVICES. `uuids` has one entry per GPU: "GPU-" and 16 hex digits, or "GPU-XX".
Selection select_rocr_devices(std::string_view list, const std::vector<std::string>& uuids);

/// HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES, over what ROCR_VISIBLE_DEVICES has left.
Selection select_hip_devices(std::string_view list, const std::vector<std::string>& uuids);

}  // namespace rocd::impl
