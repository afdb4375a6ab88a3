#include "providers/blas_common/column_major.hpp"

#include <algorithm>
#include <utility>

namespace rocd::impl::blas {
namespace {

constexpr int kRow = 2;
constexpr int kColumn = 3;

using View = rocd_view rocd_gemm_problem::*;
constexpr View kViews[] = {&rocd_gemm_problem::a, &rocd_gemm_problem::b, &rocd_gemm_problem::c,
                           &rocd_gemm_problem::out};

bool continues(int64_t outer_stride, int64_t inner_stride, int64_t inner_size) {
  int64_t expected = 0;
  return !__builtin_mul_overflow(inner_stride, inner_size, &expected) && outer_stride == expected;
}

/// Leaves the longest strided batch in dimension 1, and what is left to loop over in dimension 0.
void merge_batches(rocd_gemm_problem& p) {
  const auto swap_dimensions = [&] {
    std::swap(p.batch[0], p.batch[1]);
    for (const View view : kViews) std::swap((p.*view).stride[0], (p.*view).stride[1]);
  };
  for (int order = 0; order < 2; ++order) {
    if (std::ranges::all_of(kViews, [&](View view) {
          return continues((p.*view).stride[0], (p.*view).stride[1], p.batch[1]);
        })) {
      p.batch[1] *= std::exchange(p.batch[0], 1);
      for (const View view : kViews) (p.*view).stride[0] = 0;
      return;
    }
    swap_dimensions();
  }
  if (p.batch[0] > p.batch[1]) swap_dimensions();
}

/// A batch that shares `b`, as in a linear layer, is faster as one taller product.
bool fold_batch_into_rows(rocd_gemm_problem& p) {
  if (p.batch[1] == 1 || p.b.stride[1] != 0) return false;
  for (rocd_view* view : {&p.a, &p.c, &p.out}) {
    if (p.m == 1) view->stride[kRow] = view->stride[1];
    if (!continues(view->stride[1], view->stride[kRow], p.m)) return false;
    view->stride[1] = 0;
  }
  p.m *= std::exchange(p.batch[1], 1);
  return true;
}

/// The view, or else its transpose, as a column-major matrix. Dimensions of size 1 have stride 0,
/// and fit any layout.
std::optional<Matrix> stored(const rocd_view& view, int64_t rows, int64_t columns, bool transpose) {
  int64_t step = view.stride[kRow];
  int64_t ld = view.stride[kColumn];
  if (transpose) {
    std::swap(rows, columns);
    std::swap(step, ld);
  }
  if (columns == 1) ld = rows;
  if ((rows > 1 && step != 1) || ld < rows) return std::nullopt;
  return Matrix{.data = view.data,
                .rows = rows,
                .columns = columns,
                .ld = ld,
                .batch_stride = view.stride[1],
                .call_stride = view.stride[0]};
}

std::optional<Matrix> factor(const rocd_view& view, int64_t rows, int64_t columns, bool transpose) {
  if (auto matrix = stored(view, rows, columns, transpose)) return matrix;
  auto matrix = stored(view, rows, columns, !transpose);
  if (matrix) matrix->transpose = kTranspose;
  return matrix;
}

std::nullopt_t decline_strides(Why why, const char* name, const rocd_view& view,
                               const char* wanted) {
  why.decline("layout", "{} has row stride {} and column stride {}; BLAS needs {}", name,
              view.stride[kRow], view.stride[kColumn], wanted);
  why.fix("Pass a dense copy of {}", name);
  return std::nullopt;
}

std::optional<Gemm> lay_out(const rocd_gemm_problem& p, const Problem& whole, int64_t limit,
                            Why why) {
  constexpr const char* kMatrix = "one of them 1, and rows and columns that do not overlap";
  const bool separate_c = has_separate_c(p);
  const rocd_view& c_view = separate_c ? p.c : p.out;
  // A row-major result is the column-major product of the transposes, in reverse order.
  const bool transpose = stored(p.out, p.m, p.n, true) && stored(c_view, p.m, p.n, true);

  const auto a = factor(p.a, p.m, p.k, transpose);
  const auto b = factor(p.b, p.k, p.n, transpose);
  const auto c = stored(c_view, p.m, p.n, transpose);
  const auto out = stored(p.out, p.m, p.n, transpose);
  if (!a) return decline_strides(why, "a", p.a, kMatrix);
  if (!b) return decline_strides(why, "b", p.b, kMatrix);
  if (!factor(p.out, p.m, p.n, true)) return decline_strides(why, "out", p.out, kMatrix);
  if (!c || !out) return decline_strides(why, "c", p.c, "a whole matrix in the same order as out");

  const int64_t largest = std::max({p.m, p.n, p.k, p.batch[1], a->ld, b->ld, c->ld, out->ld});
  if (largest > limit) {
    why.decline("size_limit", "a size or stride is {}, limit {}", largest, limit);
    why.fix("Split the product");
    return std::nullopt;
  }
  return Gemm{.type = whole.type,
              .result_type = result_type(whole),
              .m = out->rows,
              .n = out->columns,
              .k = p.k,
              .batch = p.batch[1],
              .calls = p.batch[0],
              .alpha = p.alpha,
              .beta = p.beta,
              .a = transpose ? *b : *a,
              .b = transpose ? *a : *b,
              .out = *out,
              .c = *c,
              .separate_c = separate_c,
              .is_transposed = transpose};
}

Gemm advanced(Gemm gemm, int64_t index, int64_t Matrix::* stride) {
  for (Matrix* matrix : {&gemm.a, &gemm.b, &gemm.c, &gemm.out}) {
    const bool is_factor = matrix == &gemm.a || matrix == &gemm.b;
    const int64_t bytes =
        index * (matrix->*stride) * type_bytes(is_factor ? gemm.type : gemm.result_type);
    matrix->data = static_cast<char*>(matrix->data) + bytes;
  }
  gemm.calls = 1;
  return gemm;
}

}  // namespace

bool has_separate_c(const rocd_gemm_problem& p) {
  // Pointers may be null before a launch; a `c` that is `out` then differs in nothing that matters.
  return p.beta != 0 &&
         (p.c.data != p.out.data || !std::equal(p.c.stride, p.c.stride + 4, p.out.stride));
}

Gemm Gemm::call(int64_t index) const { return advanced(*this, index, &Matrix::call_stride); }

Gemm Gemm::member(int64_t index) const {
  Gemm one = advanced(*this, index, &Matrix::batch_stride);
  one.batch = 1;
  return one;
}

std::optional<Gemm> to_column_major(const Problem& problem, int64_t limit, Why why) {
  rocd_gemm_problem p = problem.as.gemm;
  if (p.k == 0) {
    // Some vendors then return without scaling c.
    why.decline("empty_product", "k or alpha is 0, and BLAS is only used for k of 1 or more");
    return std::nullopt;
  }
  if (p.beta == 0) p.c = p.out;
  merge_batches(p);
  if (rocd_gemm_problem folded = p; fold_batch_into_rows(folded)) {
    if (auto gemm = lay_out(folded, problem, limit, {})) return gemm;
  }
  return lay_out(p, problem, limit, why);
}

std::optional<Gemm> to_column_major_in_place(Problem problem, int64_t limit, Why why) {
  problem.as.gemm.c = problem.as.gemm.out;
  return to_column_major(problem, limit, why);
}

}  // namespace rocd::impl::blas
