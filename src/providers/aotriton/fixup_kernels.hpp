// Loads and launches the kernels of fixups.hpp.
#pragma once

#include <string>

#include "platform/hip.hpp"
#include "providers/aotriton/call.hpp"
#include "providers/aotriton/staged_mask.hpp"
#include "providers/attention_common/fixup_module.hpp"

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
  /// Between the caller's gradient and its place in the workspace, if it has one.
  void copy_if_staged(const AttentionCall& call, const Buffers& buffers, Gradient which,
                      void* stream) const;

  const Hip& hip_;
  FixupModule module_;
};

}  // namespace rocd::impl::aotriton
