// Loads and launches the kernels of fixups.hpp.
#pragma once

#include <string>

#include "platform/hip.hpp"
#include "providers/aotriton/entry_points.hpp"

namespace rocd::impl::aotriton {

class FixupKernels {
 public:
  /// For the current device. Throws Declined.
  FixupKernels(const Hip& hip, const std::string& code_object_path);

  /// Fills the bounds in `buffers`, for a packed call.
  void select_rows(const Call& call, const Buffers& buffers, void* stream) const;

  void finish_rows(const Call& call, const Buffers& buffers, void* stream) const;

 private:
  const Hip& hip_;
  void* select_rows_ = nullptr;
  void* finish_rows_ = nullptr;
};

}  // namespace rocd::impl::aotriton
