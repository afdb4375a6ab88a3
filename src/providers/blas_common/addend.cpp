#include "providers/blas_common/addend.hpp"

#include "providers/blas_common/hazards.hpp"
#include "providers/blas_common/matrix_copy.hpp"

namespace rocd::impl::blas {
namespace {

/// One dense row for the whole batch, as in a linear layer.
bool is_bias(const rocd_gemm_problem& p) {
  const int64_t* stride = p.c.stride;
  return p.beta == 1 && (p.batch[0] == 1 || stride[0] == 0) &&
         (p.batch[1] == 1 || stride[1] == 0) && (p.m == 1 || stride[2] == 0) &&
         (p.n == 1 || stride[3] == 1);
}

}  // namespace

std::optional<Gemm> lower(const Problem& problem, Addends addends, int64_t hazards, Why why) {
  const rocd_gemm_problem& p = problem.as.gemm;
  std::optional<Gemm> in_place = to_column_major_in_place(problem, kInt32Limit, why);
  if (!in_place || !has_separate_c(p)) return in_place;
  if (addends == Addends::kMatrixOrBias && (hazards & kLosesBias) == 0 && in_place->is_transposed &&
      is_bias(p)) {
    in_place->bias = p.c.data;
    in_place->beta = 0;
    return in_place;
  }
  if (addends != Addends::kNone) {
    const std::optional<Gemm> apart = to_column_major(problem, kInt32Limit);
    if (apart && (apart->c.ld == apart->out.ld || (hazards & kMixesUpStrides) == 0)) return apart;
  }
  if ((hazards & kLacksCopyKernel) != 0 && !is_plain_copy(p)) {
    why.decline(
        "layout",
        "c must first be copied into out, and this GPU's built-in kernels are not installed");
    why.fix("Pass out as c");
    return std::nullopt;
  }
  in_place->copies_c = true;
  return can_copy(p, why) ? in_place : std::nullopt;
}

}  // namespace rocd::impl::blas
