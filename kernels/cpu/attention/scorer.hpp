// The scores of a panel of rows, for prefill and for backward. Lanes run along the rows, so a
// softmax needs no step across lanes, and k is not transposed.
#pragma once

#include "cpu/attention/seen_keys.hpp"
#include "cpu/core/operand.hpp"

namespace rocd::impl::cpu {

// As many rows as a register tile has lanes.
inline constexpr int64_t kPanelRows = kPanelWidth<float>;
inline constexpr int64_t kTileKeys = 96;

// Stands for the least exponent of a softmax's weights. Smaller ones may underflow, unnoticed.
inline constexpr int kWeightExponent = -16;

// Blocks of (columns, kPanelRows), each the transpose of a panel of rows.
struct Panels {
  float* data;
  int64_t columns;

  static Panels take(Arena& arena, int64_t rows, int64_t columns) {
    return {arena.take<float>(round_up(rows, kPanelRows) * columns), columns};
  }
  Buffer<float> operator[](int64_t index) const {
    return {data + index * columns * kPanelRows, kPanelRows};
  }
};

// Panels as operands.
template <class Element>
class PanelOperands {
 public:
  PanelOperands(Arena& arena, int64_t rows, int64_t columns)
      : values_(Panels::take(arena, kIsPair<Element> ? kPanelRows : rows, columns)),
        slots_(arena.take<Slot>(ceil_div(rows, kPanelRows))) {
    for (int64_t index = 0; index * kPanelRows < rows; ++index) {
      const OperandMaker<Element, SumOver::kRows> maker(arena, columns, kPanelRows);
      if (slots_) slots_[index].maker = maker;
    }
  }

  const Operand<Element, SumOver::kRows>& operator[](int64_t index) const {
    return slots_[index].operand;
  }
  void load(int64_t index, Buffer<float> from, int64_t rows, float gain) const {
    const Buffer<float> panel = values_[kIsPair<Element> ? 0 : index];
    load_block(from.matrix().transposed(), values_.columns, rows, panel);
    slots_[index].operand = slots_[index].maker.make(panel, {0, values_.columns}, rows, {}, gain);
  }

 private:
  struct Slot {
    OperandMaker<Element, SumOver::kRows> maker;
    Operand<Element, SumOver::kRows> operand;
  };

  Panels values_;
  Slot* slots_;
};

// Replaces a vector of rows' scores, in a panel, by their terms in the softmax, and brings the
// rows' largest scores and sums up to date. Returns what earlier terms must be multiplied by.
Floats exponentiate(float* scores, int64_t keys, float* maxima, float* sums);

class Scorer {
 public:
  explicit Scorer(Arena& arena);

  // scores (keys, rows) = k (keys, dim) @ queries (dim, rows), capped, biased and masked. k's row 0
  // is the key `origin`. `cap_slopes` is as in apply_softcap.
  template <class Element>
  void score(const Head& head, Span rows, const Sight& sight,
             const Operand<Element, SumOver::kColumns>& k, int64_t origin,
             const Operand<Element, SumOver::kRows>& queries, Buffer<float> scores,
             Buffer<float> cap_slopes = {}) const {
    multiply(k, queries, scores, sight.keys.less(origin), rows.size(), {0, head.problem().dim},
             Update::kAssign);
    adjust(head, rows, sight, scores, cap_slopes);
  }

 private:
  void adjust(const Head& head, Span rows, const Sight& sight, Buffer<float> scores,
              Buffer<float> cap_slopes) const;

  Buffer<float> addends_by_row_, addends_;
};

}  // namespace rocd::impl::cpu
