#include <vector>

#include "framework/reference/arithmetic.hpp"
#include "framework/reference/reference.hpp"

namespace rocd::reference {
namespace {

void multiply(const Gemm& p, int64_t outer, int64_t inner, Type arithmetic) {
  const int64_t depth = p.alpha == 0 ? 0 : p.k;
  std::vector<double> columns(p.n * depth);
  for (int64_t j = 0; j < p.n; ++j) {
    for (int64_t l = 0; l < depth; ++l) columns[j * depth + l] = p.b.get(outer, inner, l, j);
  }
  std::vector<double> row(depth);
  for (int64_t i = 0; i < p.m; ++i) {
    for (int64_t l = 0; l < depth; ++l) row[l] = p.a.get(outer, inner, i, l);
    for (int64_t j = 0; j < p.n; ++j) {
      const double product = dot(arithmetic, row.data(), columns.data() + j * depth, depth);
      const double addend = p.beta == 0 ? 0 : p.beta * p.c.get(outer, inner, i, j);
      const double sum = accumulated(arithmetic, p.alpha * product) + addend;
      p.out.set({outer, inner, i, j}, rounded(arithmetic, sum));
    }
  }
}

}  // namespace

void gemm(const Gemm& problem, Type arithmetic) {
  for (int64_t outer = 0; outer < problem.batch[0]; ++outer) {
    for (int64_t inner = 0; inner < problem.batch[1]; ++inner) {
      multiply(problem, outer, inner, arithmetic);
    }
  }
}

}  // namespace rocd::reference
