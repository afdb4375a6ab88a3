// The dropout mask that the built-in kernels must draw. It needs kernels/ on the include path.
#pragma once

#include "common/dropout.hpp"
#include "kernels/operations/attention_trial.hpp"

namespace rocd::suite {

/// What is kept of the packed sequences of `spec`, laid out as DropoutMask::kept.
inline Bytes builtin_mask(const AttentionSpec& spec, const rocd_dropout& draws) {
  Bytes kept;
  for (int64_t head = 0; head < spec.batch * spec.heads_q; ++head) {
    const int64_t sequence = head / spec.heads_q;
    const auto mask = dropout::head_mask(dropout::call_key(draws.seed, draws.offset), head);
    for (dropout::Word query = 0; query < longest_queries(spec); ++query) {
      for (dropout::Word key = 0; key < longest_keys(spec); ++key) {
        kept.push_back(query < spec.lengths_q[sequence] && key < spec.lengths_k[sequence] &&
                       dropout::draw(mask.of_row(query), mask.of_key(key)) >=
                           dropout::threshold(draws.probability));
      }
    }
  }
  return kept;
}

}  // namespace rocd::suite
