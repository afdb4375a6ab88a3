// What MAGMA, rocBLAS and hipBLASLt have in common once loaded: a handle for each stream, and
// kernels that load when a shape is first used.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "providers/blas_common/addend.hpp"
#include "providers/provider.hpp"

namespace rocd::impl::blas {

struct GemmCall {
  Gemm gemm;  ///< With `calls` 1.
  bool deterministic = false;
  void* workspace = nullptr;
};

/// A vendor's handle, bound to one stream and used by one thread at a time.
class StreamHandle {
 public:
  virtual ~StreamHandle() = default;

  virtual uint64_t workspace_bytes(const Gemm&) { return 0; }

  /// Throws Declined only if it has queued nothing.
  virtual void run(const GemmCall& call) = 0;
};

using OpenHandle = std::function<std::unique_ptr<StreamHandle>(const Launch&)>;

/// Only for kFromCaller is a handle asked for its `workspace_bytes` before each call.
enum class Workspace { kInHandle, kFromCaller };

/// A file of one of the three.
class GemmCandidate : public Candidate {
 public:
  explicit GemmCandidate(Addends addends) : addends_(addends) {}

  [[nodiscard]] int64_t saved_state() const override { return hazards; }
  void restore(int64_t saved_state) override { hazards = saved_state; }

  /// Adds the code object to its companions, or kLacksCopyKernel to its hazards.
  void look_for_copy_kernel(Loader& loader, const Gpu& gpu);

  int64_t hazards = 0;

  [[nodiscard]] std::optional<Gemm> lower(const Problem& problem, Why why = {}) const {
    return blas::lower(problem, addends_, hazards, why);
  }

  [[nodiscard]] std::unique_ptr<Kernels> make_kernels(const Hip& hip, const char* vendor,
                                                      Workspace workspace, OpenHandle open) const;

 private:
  Addends addends_;
  std::optional<FoundFile> copy_kernel_;
};

/// Everything but the pointers and scalars: what a vendor chooses its kernel by.
using Shape = std::array<int64_t, 16>;
Shape shape_of(const Gemm& gemm);

}  // namespace rocd::impl::blas
