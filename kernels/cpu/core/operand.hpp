// A block of f32 as an operand of the tile kernel, for code that is written once for both of its
// arithmetics. With the Element float it is used as it is, and with Pair it is rounded to bf16.
#pragma once

#include <optional>

#include "cpu/core/tile.hpp"
#include "cpu/pairs/products.hpp"

namespace rocd::impl::cpu {

enum class SumOver { kRows, kColumns };

template <class Element, SumOver kSum>
struct Operand {
  Buffer<Element> values;
  // Of pairs only: a bound on the least exponent, and a factor that rounding would have spoilt.
  int least = kNoExponent;
  float gain = 1;
};

// A factor goes into an operand's values, or else into its gain.
template <class Element>
struct Factor {
  float of_values, gain;

  explicit Factor(float factor)
      : of_values(kIsPair<Element> ? 1 : factor), gain(kIsPair<Element> ? factor : 1) {}
};

// Makes operands of up to a given size, one at a time. Pairs need memory of their own.
template <class Element, SumOver kSum>
class OperandMaker {
 public:
  OperandMaker() = default;
  OperandMaker(Arena& arena, int64_t rows, int64_t columns) {
    if constexpr (!kIsPair<Element>) return;
    if constexpr (kSum == SumOver::kColumns) {
      room_ = take_buffer<Pair>(arena, rows, ceil_div(columns, 2));
    } else if (columns == kPanelWidth<float>) {
      room_ = {arena.take<Pair>(ceil_div(rows, 2) * columns), columns};
    } else {
      room_ = take_buffer<Pair>(arena, ceil_div(rows, 2), columns);
    }
  }

  // From those rows of `values`, which keep their numbers. The row before them may be cleared.
  // Without `least`, it is found.
  Operand<Element, kSum> make(Buffer<float> values, [[maybe_unused]] Span rows,
                              [[maybe_unused]] int64_t columns,
                              [[maybe_unused]] std::optional<int> least = {},
                              [[maybe_unused]] float gain = 1) const {
    if constexpr (kIsPair<Element>) {
      if (!least) least = least_exponent(values.at(rows.begin, 0), rows.size(), columns);
      if constexpr (kSum == SumOver::kColumns) {
        round_columns(values.at(rows.begin, 0), rows.size(), columns, *least,
                      room_.at(rows.begin, 0));
      } else {
        if (rows.begin % 2 != 0) clear_block(values.at(--rows.begin, 0), 1, columns);
        round_rows(values.at(rows.begin, 0), rows.size(), columns, *least,
                   room_.at(rows.begin / 2, 0));
      }
      return {room_, *least, gain};
    } else {
      return {values};
    }
  }

 private:
  Buffer<Pair> room_{};
};

// c (rows, columns) = or += the sum over `depth` of those rows of a, or columns if it is summed
// over its rows, times b. Pairs widen the depth to even ends, where one operand must be zero.
template <class Element, SumOver kSum>
void multiply(const Operand<Element, kSum>& a, const Operand<Element, SumOver::kRows>& b,
              Buffer<float> c, Span rows, int64_t columns, Span depth, Update update) {
  constexpr bool kTransposed = kSum == SumOver::kRows;
  if constexpr (kIsPair<Element>) {
    const int64_t first = depth.begin / 2, stride = a.values.stride;
    const PairFactors factors = kTransposed
                                    ? PairFactors{a.values.row(first) + rows.begin, 1, stride}
                                    : PairFactors{a.values.row(rows.begin) + first, stride, 1};
    multiply_pairs(factors, b.values.at(first, 0), c, rows.size(), columns, depth.end - 2 * first,
                   update, may_underflow(a.least, b.least), a.gain * b.gain);
  } else {
    const Matrix factors = kTransposed ? a.values.matrix().transposed() : a.values.matrix();
    multiply(factors.at(rows.begin, depth.begin), b.values.at(depth.begin, 0), c, rows.size(),
             columns, depth.size(), update);
  }
}

}  // namespace rocd::impl::cpu
