#include <cmath>

#include "ops/operand_reader.hpp"
#include "ops/sized_struct.hpp"

namespace rocd::impl {
namespace {

[[gnu::always_inline]] inline void check_sizes(const Operand& a, const Operand& b,
                                               const Operand& out) {
  a.require_rank(2, 4, "(..., M, K)");
  b.require_rank(2, 4, "(..., K, N)");
  out.require_rank(2, 4, "(..., M, N)");
  if (a.size_from_end(0) != b.size_from_end(1)) {
    reject("a has shape {} and b has shape {}: a's K is {}, but b's is {}", a.shape_text(),
           b.shape_text(), a.size_from_end(0), b.size_from_end(1));
  }
  if (out.size_from_end(1) != a.size_from_end(1) || out.size_from_end(0) != b.size_from_end(0)) {
    reject("out has shape {}; it must end in (M, N) = ({}, {})", out.shape_text(),
           a.size_from_end(1), b.size_from_end(0));
  }
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_scalar(double value, const char* name) {
  reject("{} is {}; it must be finite", name, value);
}

double finite(double value, const char* name) {
  if (!std::isfinite(value)) refuse_scalar(value, name);
  return value;
}

[[gnu::noinline]] void read_f32_result(Problem& problem, const Operand& a, const Operand& out) {
  if (a.element_bytes() != 2) out.require_dtype_of(a);
  if (!out.has_dtype(kF32)) {
    reject("out has type {}, but a has type {}; it must have that, or f32", out.type_text(),
           a.type_text());
  }
  problem.features |= ROCD_FEATURE_F32_RESULT;
}

bool same_view(const rocd_view& a, const rocd_view& b) {
  return a.data == b.data && std::equal(a.stride, a.stride + 4, b.stride);
}

template <int kRank>
[[gnu::flatten]] void read_of_rank(Call& call, const rocd_gemm_args& args) {
  Problem& problem = call.problem;
  check_bits(args.present, ROCD_GEMM_HAS_ALPHA, "args.present");
  OperandReader reader(call);
  const Operand& a = reader.input<kRank>("a", args.a);
  const Operand& b = reader.input<kRank>("b", args.b);
  const Operand& out = reader.output<kRank>("out", args.out);
  problem.type = a.float_type(problem.op, kUsualTypes | ROCD_BIT(ROCD_TYPE_F64));
  b.require_dtype_of(a);
  if (!same_dtype(out.dtype, a.dtype)) [[unlikely]]
    read_f32_result(problem, a, out);
  check_sizes(a, b, out);

  const bool has_alpha = (args.present & ROCD_GEMM_HAS_ALPHA) != 0;
  if (!has_alpha && args.alpha != 0) {
    reject("alpha is {}, but args.present lacks ROCD_GEMM_HAS_ALPHA", args.alpha);
  }
  const int64_t outer = out.size_from_end(3);
  const int64_t inner = out.size_from_end(2);
  const int64_t m = out.size_from_end(1);
  const int64_t n = out.size_from_end(0);
  const int64_t k = a.size_from_end(0);
  // Member by member: a compiler clears a whole struct first, which takes as long as all the rest.
  rocd_gemm_problem& gemm = problem.as.gemm;
  gemm.batch[0] = outer;
  gemm.batch[1] = inner;
  gemm.m = m;
  gemm.n = n;
  gemm.alpha = has_alpha ? finite(args.alpha, "alpha") : 1.0;
  gemm.k = gemm.alpha == 0 ? 0 : k;
  gemm.beta = finite(args.beta, "beta");
  gemm.a = a.broadcast("out's batch and (M, K)", outer, inner, m, k);
  gemm.b = b.broadcast("out's batch and (K, N)", outer, inner, k, n);
  gemm.out = out.broadcast("out", outer, inner, m, n);
  gemm.c = {};
  if (gemm.beta != 0) {
    if (args.c == nullptr) reject("c is NULL, but beta is {}", gemm.beta);
    const Operand& c = reader.input("c", args.c);
    c.require_dtype_of(out);
    gemm.c = args.c == args.out ? gemm.out : c.broadcast("out's shape", outer, inner, m, n);
    if (same_view(gemm.c, gemm.out)) call.in_place = &c;
  }
}

}  // namespace

void Call::read_gemm(const rocd_gemm_args& given) {
  const bool unbatched = OperandReader::have_rank(2, given.a, given.b, given.out);
  unbatched ? read_of_rank<2>(*this, given) : read_of_rank<kAnyRank>(*this, given);
}

}  // namespace rocd::impl
