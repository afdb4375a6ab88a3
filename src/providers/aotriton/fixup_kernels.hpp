// Loads and launches the kernels of fixups.hpp.
#pragma once

#include <array>
#include <span>
#include <string>

#include "platform/hip.hpp"
#include "providers/aotriton/call.hpp"
#include "providers/aotriton/staged_mask.hpp"

namespace rocd::impl::aotriton {

class FixupKernels {
 public:
  /// Loads the code object at `path` on the current device. Throws Declined.
  FixupKernels(const Hip& hip, const std::string& path);

  void stage(const StagedMask& mask, void* stream) const;

  /// Fills the buffers that AOTriton reads, and touches no output.
  void before(const AttentionCall& call, const Buffers& buffers, void* stream) const;

  /// Makes AOTriton's results final.
  void after(const AttentionCall& call, const Buffers& buffers, void* stream) const;

 private:
  template <class Args>
  void launch(Fixup kernel, Args args, std::array<int64_t, 3> threads, void* stream) const;

  /// Between the caller's gradient and its place in the workspace, if it has one.
  void copy_if_staged(const AttentionCall& call, const Buffers& buffers, Gradient which,
                      void* stream) const;

  const Hip& hip_;
  std::span<void* const> functions_;  ///< By Fixup.
};

}  // namespace rocd::impl::aotriton
