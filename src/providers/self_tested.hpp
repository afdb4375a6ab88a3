// For a provider whose kernels give known answers one by one, each before its first use.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ops/operation.hpp"
#include "providers/provider.hpp"

namespace rocd::impl {

/// One kernel in one type, alone or with the pass that merges its split sums.
struct TestedKernel {
  const char* entry;
  const char* merge = nullptr;
  rocd_op op = 0;
  rocd_type type = 0;
  TileSize tile;

  /// "rocd_decode_64_f16 with rocd_attention_combine", or "rocd_quantize_blocks in f16".
  [[nodiscard]] std::string name() const {
    const char* in = type_name(type);
    return text("{}{}{}", entry, std::string_view(entry).ends_with(in) ? "" : text(" in {}", in),
                merge != nullptr ? text(" with {}", merge) : "");
  }
};

/// Null if the kernel may serve, and else why not. It may have to test the kernel first.
using KernelGate = std::function<const Reason*(const TestedKernel&)>;

class SelfTestedKernels : public Kernels {
 public:
  /// Set once, before any call. A kernel that it bars gives way to the next of the candidate's
  /// `kernels_for`, and the last one throws Declined.
  KernelGate gate;

  /// Loads the code for an operation, before its first use. Throws Declined.
  virtual void load_code(rocd_op op) = 0;

  /// Runs that kernel without asking the gate, and declines whatever it cannot compute.
  [[nodiscard]] virtual std::unique_ptr<Kernels> only(const TestedKernel& kernel) = 0;
};

}  // namespace rocd::impl
