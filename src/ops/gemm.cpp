#include <cmath>

#include "ops/call.hpp"
#include "ops/sized_struct.hpp"

namespace rocd::impl {
namespace {

void check_sizes(const Operand& a, const Operand& b, const Operand& out) {
  a.require_rank(2, 4, "(..., M, K)");
  b.require_rank(2, 4, "(..., K, N)");
  out.require_rank(2, 4, "(..., M, N)");
  if (a.size_from_end(0) != b.size_from_end(1)) {
    fail(ROCD_INVALID_ARGUMENT, "a has shape {} and b has shape {}: a's K is {}, but b's is {}",
         a.shape_text(), b.shape_text(), a.size_from_end(0), b.size_from_end(1));
  }
  if (out.size_from_end(1) != a.size_from_end(1) || out.size_from_end(0) != b.size_from_end(0)) {
    fail(ROCD_INVALID_ARGUMENT, "out has shape {}; it must end in (M, N) = ({}, {})",
         out.shape_text(), a.size_from_end(1), b.size_from_end(0));
  }
}

double finite(double value, const char* name) {
  if (!std::isfinite(value)) {
    fail(ROCD_INVALID_ARGUMENT, "{} is {}; it must be finite", name, value);
  }
  return value;
}

bool same_view(const rocd_view& a, const rocd_view& b) {
  return a.data == b.data && std::equal(a.stride, a.stride + 4, b.stride);
}

}  // namespace

void Call::read_gemm(const rocd_gemm_args& args) {
  check_bits(args.present, ROCD_GEMM_HAS_ALPHA, "args.present");
  OperandReader reader(*this);
  const Operand& a = reader.input("a", args.a);
  const Operand& b = reader.input("b", args.b);
  const Operand& out = reader.output("out", args.out);
  problem.type = a.float_type(problem.op);
  b.require_dtype_of(a);
  out.require_dtype_of(a);
  check_sizes(a, b, out);

  const bool has_alpha = (args.present & ROCD_GEMM_HAS_ALPHA) != 0;
  if (!has_alpha && args.alpha != 0) {
    fail(ROCD_INVALID_ARGUMENT, "alpha is {}, but args.present lacks ROCD_GEMM_HAS_ALPHA",
         args.alpha);
  }
  const int64_t outer = out.size_from_end(3);
  const int64_t inner = out.size_from_end(2);
  const int64_t m = out.size_from_end(1);
  const int64_t n = out.size_from_end(0);
  const int64_t k = a.size_from_end(0);
  const double alpha = has_alpha ? finite(args.alpha, "alpha") : 1.0;
  problem.as.gemm = {
      .batch = {outer, inner},
      .m = m,
      .n = n,
      .k = alpha == 0 ? 0 : k,
      .alpha = alpha,
      .beta = finite(args.beta, "beta"),
      .a = a.broadcast({outer, inner, m, k}, "out's batch and (M, K)"),
      .b = b.broadcast({outer, inner, k, n}, "out's batch and (K, N)"),
      .out = out.broadcast({outer, inner, m, n}, "out"),
  };

  rocd_gemm_problem& gemm = problem.as.gemm;
  if (gemm.beta != 0) {
    if (args.c == nullptr) fail(ROCD_INVALID_ARGUMENT, "c is NULL, but beta is {}", gemm.beta);
    const Operand& c = reader.input("c", args.c);
    c.require_dtype_of(a);
    gemm.c = args.c == args.out ? gemm.out : c.broadcast({outer, inner, m, n}, "out's shape");
    if (same_view(gemm.c, gemm.out)) reader.drop_latest();
  }
  read_options(args.options);
}

}  // namespace rocd::impl
