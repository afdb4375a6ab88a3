// Restates a strided GEMM problem as the column-major calls that every BLAS takes.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "ops/problem.hpp"
#include "support/reason.hpp"

namespace rocd::impl::blas {

inline constexpr int64_t kInt32Limit = std::numeric_limits<int32_t>::max();

// CBLAS's codes, which MAGMA, rocBLAS and hipBLASLt share.
inline constexpr int kNoTranspose = 111;
inline constexpr int kTranspose = 112;

struct Matrix {
  void* data = nullptr;
  int transpose = kNoTranspose;
  int64_t rows = 0;  ///< As stored, before `transpose` applies.
  int64_t columns = 0;
  int64_t ld = 0;  ///< At least `rows`, so no BLAS reports it as an error.
  int64_t batch_stride = 0;
  int64_t call_stride = 0;

  /// The elements from the first to the last of `batch` matrices.
  [[nodiscard]] int64_t span(int64_t batch) const {
    return (batch - 1) * batch_stride + (columns - 1) * ld + rows;
  }
};

/// out = alpha * op(a) * op(b) + beta * c, as `calls` strided batches of `batch` matrices each.
struct Gemm {
  rocd_type type = ROCD_TYPE_F32;
  rocd_type result_type = type;  ///< Of c, bias and out.
  int64_t m = 0, n = 0, k = 0;
  int64_t batch = 1;
  int64_t calls = 1;  ///< Above 1 only if no single stride covers both batch dimensions.
  double alpha = 1;
  double beta = 0;
  Matrix a, b, out;
  Matrix c;  ///< `out` again, unless `separate_c`.
  bool separate_c = false;
  bool is_transposed = false;  ///< `m` is the problem's N, and `n` its M.
  void* bias = nullptr;        ///< `m` adjacent values, which are added to every column.
  bool copies_c = false;       ///< The problem's `c` must be laid out in `out` first.

  [[nodiscard]] Gemm call(int64_t index) const;

  /// One product of a single call's batch.
  [[nodiscard]] Gemm member(int64_t index) const;
};

/// Nothing if BLAS cannot express the problem with sizes up to `limit`.
std::optional<Gemm> to_column_major(const Problem& problem, int64_t limit, Why why = {});

/// The same, as if `c` were `out`.
std::optional<Gemm> to_column_major_in_place(Problem problem, int64_t limit, Why why = {});

/// Whether beta is not 0, and `c` is not `out`.
bool has_separate_c(const rocd_gemm_problem& problem);

}  // namespace rocd::impl::blas
