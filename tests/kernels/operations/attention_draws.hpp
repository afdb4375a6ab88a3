// Random attention calls, for verify_draws.
#pragma once

#include "kernels/operations/attention_trial.hpp"

namespace rocd::suite {

inline constexpr rocd_causal kTopLeft = ROCD_CAUSAL_TOP_LEFT;
inline constexpr rocd_causal kBottomRight = ROCD_CAUSAL_BOTTOM_RIGHT;

AttentionSpec draw_call(Random& random, bool friendly);
/// As most models make them: 16-bit heads of a usual size, and no option but a causal mask.
AttentionSpec draw_plain_call(Random& random, bool friendly);
AttentionSpec draw_serving_call(Random& random, bool friendly);
AttentionSpec draw_dropout_call(Random& random, bool friendly);
/// Any options that backward takes too.
AttentionSpec draw_masked_call(Random& random, bool friendly);
/// Any options of forward, with k and v of another type, or latent.
AttentionSpec draw_converting_call(Random& random, bool friendly);

/// Plain ones of each head size and mask, dense and packed, which vendors have a kernel each for.
std::vector<AttentionSpec> plain_calls();

}  // namespace rocd::suite
