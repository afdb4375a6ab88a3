// A batch of matrix products, and the drivers that compute one.
#pragma once

#include "cpu/core/matrix.hpp"
#include "cpu/core/team.hpp"
#include "cpu/four_bit/weights.hpp"

namespace rocd::impl::cpu {

struct Product : rocd_gemm_problem {
  rocd_type type;
  const Weights* weights;        // If set, b is the transpose of these, as an (n, k) matrix.
  rocd_type result_type = type;  // Of c and out.

  int64_t batches() const { return batch[0] * batch[1]; }
  Matrix operand(const rocd_view& view, int64_t index) const {
    return matrix_of(view, type, index / batch[1], index % batch[1]);
  }
  Matrix result(const rocd_view& view, int64_t index) const {
    return matrix_of(view, result_type, index / batch[1], index % batch[1]);
  }
  // When workers share out batches and columns, but not rows.
  int64_t columns_each(int64_t workers) const { return ceil_div(n, ceil_div(workers, batches())); }
  // For one core, counting arithmetic and the reading of b.
  double cycles() const { return volume(batches(), m + kRowsPerRead, n, k + 1) / kMulAddsPerCycle; }
};

// out = alpha * sums + beta * c, for one block of one product. Overwrites `sums`, and a row of
// `spare`.
template <class Real>
void finish(const Product& product, int64_t batch, Span rows, Span columns, Buffer<Real> sums,
            Real* spare);

// With at most this many rows, packing b would cost about as much as the arithmetic.
inline constexpr int64_t kSkinnyRows = 16;
// Up to here, that is still possible on some machines.
inline constexpr int64_t kMostSkinnyRows = 64;

template <class Real>
void multiply_skinny(const Product& product, Team& team);

// Whether the rows fill most of a panel, and b is contiguous along k. Only with AVX2.
bool can_swap(const Product& product);

template <class Real>
void multiply_swapped(const Product& product, Team& team);

// Whether the rows repay pairs, and b is contiguous along k.
bool can_dot_pairs(const Product& product);

void multiply_skinny_pairs(const Product& product, Team& team);

enum class Blocks { kSmall, kLarge };

// Packs the operands as Element: the type of the sums, or Pair.
template <class Element>
void multiply_blocked(const Product& product, Blocks size, Team& team);

// The values of rocd_launch::variant for GEMM. The best of them depends on the caches and the
// shape.
enum class GemmVariant { kOwnChoice, kSkinny, kSmallBlocks, kLargeBlocks };

// Chooses the driver.
void compute(const Product& product, GemmVariant variant, Team& team);

}  // namespace rocd::impl::cpu
