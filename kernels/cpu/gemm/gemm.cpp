// Puts a GEMM in the form that the drivers are fastest at.
#include <algorithm>
#include <iterator>

#include "cpu/gemm/product.hpp"
#include "cpu/operations.hpp"

namespace rocd::impl::cpu {
namespace {

// Products that share b, and whose rows follow each other, are one taller product.
void merge_batches_into_rows(Product& p) {
  rocd_view* const views[] = {&p.a, &p.c, &p.out};
  for (const int dimension : {1, 0}) {
    if (p.batch[dimension] == 1 || p.b.stride[dimension] != 0) continue;
    const auto follows = [&](const rocd_view* view) {
      return p.m == 1 || !view->data || view->stride[dimension] == p.m * view->stride[2];
    };
    if (!std::all_of(std::begin(views), std::end(views), follows)) continue;
    if (p.m == 1) {
      for (rocd_view* view : views) view->stride[2] = view->stride[dimension];
    }
    p.m *= std::exchange(p.batch[dimension], 1);
  }
}

bool swaps([[maybe_unused]] const Product& p) {
  if constexpr (kIsAvx2) return can_swap(p);
  return false;
}

bool dots_pairs([[maybe_unused]] const Product& p, [[maybe_unused]] const Team& team) {
  if constexpr (kHasPairs) return team.in_pairs() && can_dot_pairs(p);
  return false;
}

// Whether b is read once, without packing.
bool is_skinny(const Product& p, GemmVariant variant, const Team& team) {
  if (variant != GemmVariant::kOwnChoice)
    return variant == GemmVariant::kSkinny && p.m <= kMostSkinnyRows;
  if (swaps(p) || dots_pairs(p, team)) return p.m <= kMostSkinnyRows;
  // Packing pays sooner if b is in the cache.
  const bool sweeps_memory = p.b.stride[3] == 1 && volume(p.n, p.k) > 1e6;
  return p.m <= (kIsAvx2 && sweeps_memory ? 2 * kSkinnyRows : kSkinnyRows);
}

Product transposed(Product p) {
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  for (rocd_view* view : {&p.a, &p.b, &p.c, &p.out}) std::swap(view->stride[2], view->stride[3]);
  return p;
}

bool is_better_transposed(const Product& p, GemmVariant variant, const Team& team) {
  if (is_skinny(p, variant, team)) return p.n == 1 || (p.m > kSkinnyRows && p.n <= kSkinnyRows);
  return is_skinny(transposed(p), variant, team) || p.out.stride[2] < p.out.stride[3];
}

template <class Real>
void compute_as(const Product& product, GemmVariant variant, Team& team) {
  if (!is_skinny(product, variant, team)) {
    const bool large =
        variant == GemmVariant::kLargeBlocks || (variant != GemmVariant::kSmallBlocks && kIsAvx2);
    const Blocks blocks = large ? Blocks::kLarge : Blocks::kSmall;
    if (team.in_pairs()) return multiply_blocked<PairOrFloat>(product, blocks, team);
    return multiply_blocked<Real>(product, blocks, team);
  }
  if constexpr (kHasPairs) {
    if (dots_pairs(product, team)) return multiply_skinny_pairs(product, team);
  }
  if constexpr (kIsAvx2) {
    if (can_swap(product)) return multiply_swapped<Real>(product, team);
  }
  multiply_skinny<Real>(product, team);
}

}  // namespace

template <class Real>
void finish(const Product& product, int64_t batch, Span rows, Span columns, Buffer<Real> sums,
            Real* spare) {
  // An empty sum is no term at all, even if alpha is infinite.
  const auto alpha = static_cast<Real>(product.k == 0 ? 1 : product.alpha);
  const auto beta = static_cast<Real>(product.beta);
  const int64_t width = columns.size();
  if (product.c.data) {
    const Matrix c = product.result(product.c, batch).at(rows.begin, columns.begin);
    for (int64_t r = 0; r < rows.size(); ++r) {
      load_block<Real>(c.at(r, 0), 1, width, {spare, 0});
      Real* row = sums.row(r);
      for (int64_t j = 0; j < width; j += kLanesOf<Real>) {
        store(alpha * load(row + j) + beta * load(spare + j), row + j);
      }
    }
  } else if (alpha != 1) {
    for (int64_t r = 0; r < rows.size(); ++r) scale_row(sums.row(r), width, alpha);
  }
  store_block(sums, rows.size(), width,
              product.result(product.out, batch).at(rows.begin, columns.begin));
}

template void finish(const Product&, int64_t, Span, Span, Buffer<float>, float*);
template void finish(const Product&, int64_t, Span, Span, Buffer<double>, double*);

void compute(const Product& product, GemmVariant variant, Team& team) {
  if (product.type == ROCD_TYPE_F64) {
    compute_as<double>(product, variant, team);
  } else {
    compute_as<float>(product, variant, team);
  }
}

void gemm(const rocd_gemm_problem& problem, rocd_type type, rocd_type result_type, Team& team) {
  Product product{problem, type, nullptr, result_type};
  merge_batches_into_rows(product);
  const auto variant = static_cast<GemmVariant>(team.variant());
  if (is_better_transposed(product, variant, team)) product = transposed(product);
  compute(product, variant, team);
}

const char* gemm_variant(int32_t variant) {
  switch (static_cast<GemmVariant>(variant)) {
    case GemmVariant::kSkinny:
      return "skinny";
    case GemmVariant::kSmallBlocks:
      return "small-blocks";
    case GemmVariant::kLargeBlocks:
      return "large-blocks";
    default:
      return nullptr;
  }
}

}  // namespace rocd::impl::cpu
