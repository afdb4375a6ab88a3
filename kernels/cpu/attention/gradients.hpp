// The backward kernel. It recomputes the weights from `lse`, and takes five products for a block of
// rows and a tile of keys.
#pragma once

#include "cpu/attention/scorer.hpp"

namespace rocd::impl::cpu {

// A row's weights are exp(score - shift) * factor.
struct Normalizer {
  float shift, factor;
};

// Sums in f32, by the rows and keys of one Head. `dq` still lacks the scale.
struct Gradients {
  Buffer<float> dq, dk, dv;
};

inline constexpr int64_t kBlockRows = round_up(96, kPanelRows);

template <class Element>
class GradientKernel {
 public:
  GradientKernel(const rocd_attention_problem& problem, Arena& arena);

  // Fills in the normalizers of `rows`, which `add` needs. Both index them by the Head's rows.
  void normalize(const Head& head, Span rows, Normalizer* normalizers) const;

  // A row's term in the gradient of its sink.
  float sink_term(const Head& head, int64_t row, Normalizer normalizer) const;

  // Adds the terms of `rows` and `keys`, which are cut only at multiples of kBlockRows and
  // kTileKeys. Blocks go first to last and tiles last to first, so calls that keep to this order
  // give the same bits however they cut.
  void add(const Head& head, Span rows, Span keys, const Normalizer* normalizers,
           const Gradients& sums) const;

 private:
  struct Block {
    Span rows;
    Operand<Element, SumOver::kRows> queries, dout;
  };
  struct Tile {
    Span keys;
    Operand<Element, SumOver::kColumns> k, v;
  };

  void repeat_softmax(const Head& head, Span panel, float* largest, float* sum) const;
  float mean_dweight(const Head& head, int64_t row, float* dout) const;
  Block load_rows(const Head& head, Span block, const Normalizer* normalizers) const;
  Tile load_keys(const Head& head, const SeenKeys& keys) const;
  void differentiate(const Head& head, Span block, int64_t panel, const Tile& tile,
                     const Sight& sight) const;
  void accumulate(const Head& head, const Block& block, const Tile& tile,
                  const Gradients& sums) const;

  Scorer scorer_;
  Buffer<float> queries_, dout_;
  PanelOperands<Element> query_panels_, dout_panels_;
  float* out_row_;
  float *shifts_, *factors_;
  float* mean_dweights_;  // Of each row, under its softmax: dout . out.
  Buffer<float> k_, v_;
  Buffer<float> weights_, dscores_;  // (keys of a tile, rows of a block)
  Buffer<float> cap_slopes_;         // (keys of a tile, rows of a panel)
  OperandMaker<Element, SumOver::kRows> queries_maker_, dout_maker_, k_for_dq_, dscores_for_dq_;
  OperandMaker<Element, SumOver::kColumns> k_maker_, v_maker_, weights_maker_, dscores_for_dk_;
};

}  // namespace rocd::impl::cpu
