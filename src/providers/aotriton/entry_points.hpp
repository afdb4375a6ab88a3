// Calls a loaded AOTriton through whichever entry point its release has.
#pragma once

#include <cstdint>

#include "providers/aotriton/abi.hpp"
#include "providers/aotriton/call.hpp"
#include "providers/aotriton/install.hpp"

namespace rocd::impl::aotriton {

/// Device memory that a call needs besides its operands. Each is null where it is not needed.
struct Buffers {
  int32_t* counter = nullptr;
  int32_t* bounds_q = nullptr;
  int32_t* bounds_k = nullptr;
  int32_t* starts_q = nullptr;
  float* lse = nullptr;
};

/// Its functions return AOTriton's status, and let its exceptions through.
class EntryPoints {
 public:
  EntryPoints(void* library, const Install& install);

  /// Whether the current device's arch is compiled in.
  [[nodiscard]] HipError check_gpu() const;

  [[nodiscard]] HipError forward(const Call& call, const Buffers& buffers, bool triton_only,
                                 void* stream) const;

 private:
  abi::CheckGpu* check_gpu_;
  void* dense_;
  void* packed_;
};

/// From 0.12 AOTriton may prefer assembly kernels, which use 32-bit offsets and of which it checks
/// little. They are left the calls with ordinary operands.
bool needs_triton_backend(const Call& call);

}  // namespace rocd::impl::aotriton
