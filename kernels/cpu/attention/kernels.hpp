// The two online-softmax kernels. Each turns some rows and keys of a Head into a Partial.
#pragma once

#include "cpu/attention/cache_reader.hpp"
#include "cpu/attention/scorer.hpp"

namespace rocd::impl::cpu {

// For decoding. Lanes run along the head dimension, and k and v are read in place.
class NarrowKernel {
 public:
  static constexpr int64_t kMostRows = CacheReader::kMostRows;

  NarrowKernel(const rocd_attention_problem& problem, Arena& arena);
  void attend(const Head& head, Span rows, Span keys, const Partial& result);

 private:
  // Announces the next tile of `keys` that has any to see, and takes those before it off `keys`.
  Sight seek(const Head& head, Span rows, Span& keys);
  void score(const Head& head, Span rows, const Sight& sight) const;

  Buffer<float> queries_, scores_;
  float* addends_;
  CacheReader k_, v_;
};

// For prefill. Lanes run along the rows, and neither k nor v is transposed.
template <class Element>
class WideKernel {
 public:
  WideKernel(const rocd_attention_problem& problem, int64_t most_rows, Arena& arena);
  void attend(const Head& head, Span rows, Span keys, const Partial& result) const;

 private:
  Scorer scorer_;
  PanelOperands<Element> queries_;
  Panels weighted_;
  Buffer<float> k_, v_, staging_;
  OperandMaker<Element, SumOver::kColumns> k_maker_;
  OperandMaker<Element, SumOver::kRows> v_maker_, terms_maker_;
  Buffer<float> scores_;  // (keys, rows of a panel)
  Span* reaches_;         // Of each panel.
  Sight* sights_;         // Of each panel.
};

}  // namespace rocd::impl::cpu
