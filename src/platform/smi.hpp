// The part of ROCm SMI's interface that add_smi_details uses.
#pragma once

#include <cstddef>
#include <cstdint>

// X(required, name, parameters). Each returns a status, and takes enums as int.
// clang-format off
#define ROCD_SMI_FUNCTIONS(X)                                      \
  X(true, rsmi_init, (uint64_t))                                   \
  X(true, rsmi_shut_down, ())                                      \
  X(true, rsmi_num_monitor_devices, (uint32_t*))                   \
  X(true, rsmi_dev_pci_id_get, (uint32_t, uint64_t*))              \
  X(true, rsmi_dev_name_get, (uint32_t, char*, std::size_t))       \
  X(false, rsmi_dev_market_name_get, (uint32_t, char*, uint32_t))  \
  X(true, rsmi_dev_memory_total_get, (uint32_t, int, uint64_t*))
// clang-format on

namespace rocd::impl::smi {
inline constexpr int kSuccess = 0;
inline constexpr int kVram = 0;
}  // namespace rocd::impl::smi
