// Making the handles of hipBLASLt, and of rocBLAS, which may hold one of hipBLASLt's.
// hipblasLtCreate ends the process if a HIP call fails.
#pragma once

#include <cstdint>

#include "platform/hip.hpp"

namespace rocd::impl::blas {

/// More than hipblasLtCreate allocates, which is 33 MiB in release 1.5.
inline constexpr uint64_t kHipblasltHandleBytes = uint64_t{64} << 20;

/// How a vendor makes a handle.
struct HandleMaker {
  void* library;
  int (*create)(void** handle);
  const char* name;
  /// What `create` allocates, if it calls hipblasLtCreate; else 0, and it reports every failure.
  uint64_t fatal_bytes;

  /// Under a RelaxedCapture, this disturbs no stream that is capturing. Throws Declined.
  [[nodiscard]] void* make(const Hip& hip) const;
};

/// `fatal_bytes` for a rocBLAS with these hazards.
uint64_t fatal_bytes_of_rocblas(int64_t hazards);

}  // namespace rocd::impl::blas
