// The two online-softmax kernels. Each turns some rows and keys of a Head into a Partial.
#pragma once

#include "cpu/attention/head.hpp"

namespace rocd::impl::cpu {

// For decoding. Lanes run along the head dimension, and k and v are read in place.
class NarrowKernel {
 public:
  static constexpr int64_t kMostRows = std::max(kLanes, 8);

  NarrowKernel(const rocd_attention_problem& problem, Arena& arena);
  void attend(const Head& head, Span rows, Span keys, const Partial& result) const;

 private:
  void score(const Head& head, Span rows, Span keys) const;

  Buffer<float> queries_, scores_;
  float* bias_;
  float* staging_;
};

// For prefill. Lanes run along the rows, so the softmax needs no step across lanes, and neither k
// nor v is transposed.
class WideKernel {
 public:
  WideKernel(const rocd_attention_problem& problem, int64_t most_rows, Arena& arena);
  void attend(const Head& head, Span rows, Span keys, const Partial& result) const;

 private:
  struct Panel;
  Panel panel_at(const Head& head, Span rows, int64_t index, const Partial& result) const;
  void score(const Head& head, const Panel& panel, Span keys, Buffer<float> k) const;
  void add_bias(const Head& head, const Panel& panel, Span keys) const;
  void mask(const Head& head, const Panel& panel, Span keys) const;
  void exponentiate(const Panel& panel, int64_t keys, int64_t dim_v) const;

  float* queries_;   // Transposed, a panel after a panel.
  float* weighted_;  // Likewise.
  Buffer<float> k_, v_, staging_;
  Buffer<float> scores_, bias_;  // (keys, rows of a panel)
};

}  // namespace rocd::impl::cpu
