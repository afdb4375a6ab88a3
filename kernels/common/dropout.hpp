// The dropout mask of the built-in kernels. An element's fate is a hash of where it is, so that any
// tiling, forward or backward, on the CPU or a GPU, draws the same mask.
//
// Whoever changes it must also change the mask ids of builtin-cpu and builtin-gpu.
#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd::dropout {

using Word = unsigned int;
using Wide = unsigned long long;

/// SplitMix64's step.
constexpr Wide mix_wide(Wide x) {
  x += 0x9e3779b97f4a7c15ull;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

/// A bijection with the constants of Wellons's lowbias32. `Words` is Word, or a vector of them.
template <class Words>
constexpr Words mix(Words x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

constexpr Wide call_key(Wide seed, Wide offset) { return mix_wide(mix_wide(seed) ^ offset); }

/// On the problem's device.
constexpr Wide offset_of(const rocd_attention_problem& problem) {
  const uint64_t* more = problem.dropout_device_offset;
  return problem.dropout_offset + (more != nullptr ? *more : 0);
}

constexpr Wide call_key(const rocd_attention_problem& problem) {
  return call_key(problem.dropout_seed, offset_of(problem));
}

/// An element is dropped if its draw is less than this.
constexpr Word threshold(float probability) {
  return static_cast<Word>(static_cast<double>(probability) * 4294967296.0);
}

/// The mask of one query head of one sequence. Rows and keys count from the sequence's start. Each
/// is hashed once, which leaves one `mix` for each element.
struct HeadMask {
  Word row_salt, key_salt;

  template <class Words>
  [[nodiscard]] constexpr Words of_row(Words row) const {
    return mix<Words>(row + row_salt);
  }

  template <class Words>
  [[nodiscard]] constexpr Words of_key(Words key) const {
    return mix<Words>(key + key_salt);
  }
};

/// `head` is sequence * heads_q + the query head.
constexpr HeadMask head_mask(Wide key, Wide head) {
  const Wide salts = mix_wide(key ^ mix_wide(head));
  return {static_cast<Word>(salts), static_cast<Word>(salts >> 32)};
}

template <class Words>
constexpr Words draw(Words of_row, Words of_key) {
  return mix<Words>(of_row ^ of_key);
}

}  // namespace rocd::dropout
