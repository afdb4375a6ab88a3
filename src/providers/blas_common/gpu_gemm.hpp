// What MAGMA, rocBLAS and hipBLASLt have in common once loaded: a handle for each stream, and
// kernels that load when a shape is first used.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "providers/blas_common/addend.hpp"
#include "providers/blas_common/dequantized.hpp"
#include "providers/vendor_file.hpp"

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

struct GemmTraits {
  const char* name;
  Addends addends;
  Workspace workspace;
};

/// A file of one of the three.
class GemmCandidate : public Candidate {
 public:
  explicit GemmCandidate(const GemmTraits& vendor) : traits(vendor) {}

  [[nodiscard]] bool supports(const Problem& problem, Why why) const override;
  [[nodiscard]] bool ranks_by_shape(rocd_op op) const override { return op != ROCD_OP_GEMM; }
  [[nodiscard]] int64_t saved_state() const override { return hazards; }
  void restore(int64_t saved_state) override { hazards = saved_state; }

  [[nodiscard]] std::optional<Gemm> lower(const Problem& problem, Why why = {}) const {
    return blas::lower(problem, traits.addends, hazards, why);
  }

  [[nodiscard]] std::unique_ptr<Kernels> make_kernels(const Hip& hip, OpenHandle open) const;

  /// Adds the code object to its companions, or kLacksCopyKernel to its hazards.
  void adopt_copy_kernel(const std::optional<FoundFile>& found);

  GemmTraits traits;
  int64_t hazards = 0;
  std::optional<FoundFile> copy_file;
};

/// As `candidates_for`. The copy kernel is looked for once, and only if there is a library.
template <class Kind, class Judge>
Candidates gemm_candidates(Loader& loader, const Gpu& gpu, const char* provider,
                           const Wanted& wanted, Judge judge) {
  std::optional<FoundFile> copy_file;
  bool has_looked = false;
  return candidates_for<Kind>(loader, provider, wanted, [&](Kind& candidate) {
    candidate.operations = ROCD_BIT(ROCD_OP_GEMM);
    judge(candidate);
    if (!std::exchange(has_looked, true)) copy_file = find_copy_kernel(loader, gpu);
    candidate.adopt_copy_kernel(copy_file);
  });
}

/// Everything but the pointers and scalars: what a vendor chooses its kernel by.
using Shape = std::array<int64_t, 17>;
Shape shape_of(const Gemm& gemm);

}  // namespace rocd::impl::blas
