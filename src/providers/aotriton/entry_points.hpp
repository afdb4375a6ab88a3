// Calls a loaded AOTriton through whichever entry point its release has.
#pragma once

#include "providers/aotriton/abi.hpp"
#include "providers/aotriton/call.hpp"
#include "providers/aotriton/install.hpp"

namespace rocd::impl::aotriton {

/// Its functions return AOTriton's status, and let its exceptions through.
class EntryPoints {
 public:
  EntryPoints(void* library, const Install& install);

  /// Whether the current device's arch is compiled in.
  [[nodiscard]] HipError check_gpu() const;

  [[nodiscard]] HipError forward(const AttentionCall& call, const Buffers& buffers,
                                 bool triton_only, void* stream) const;

  [[nodiscard]] HipError backward(const AttentionCall& call, const Buffers& buffers,
                                  void* stream) const;

 private:
  abi::CheckGpu* check_gpu_;
  void* dense_;
  void* packed_;
  void* dense_backward_ = nullptr;
  void* packed_backward_ = nullptr;
};

/// AOTriton may prefer assembly or FlyDSL kernels, of whose needs it checks little: the former use
/// 32-bit offsets, and the fix-ups know only what Triton's make of a bias. They are left the dense
/// forward calls with ordinary operands, no bias and no dropout.
bool needs_triton_backend(const AttentionCall& call, std::string_view processor);

}  // namespace rocd::impl::aotriton
