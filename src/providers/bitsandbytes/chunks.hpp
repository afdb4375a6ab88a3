// Cuts a conversion into calls that bitsandbytes can take.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/arithmetic.hpp"

namespace rocd::impl::bitsandbytes {

/// Counts are 32-bit, and the older kernels overflow well before 2^31. Every block size divides it.
inline constexpr int64_t kMaxChunk = int64_t{1} << 30;

/// Dequantize reads the scales of whole tiles of this many values, even past the end.
inline constexpr int64_t kTile = 1024;

struct Chunk {
  int64_t start = 0;
  int count = 0;
};

constexpr int64_t chunk_count(int64_t values) { return ceil_div(values, kMaxChunk); }

constexpr Chunk chunk_at(int64_t values, int64_t index) {
  const int64_t start = index * kMaxChunk;
  return {start, static_cast<int>(std::min(kMaxChunk, values - start))};
}

/// The last values, if dequantizing them in place would read past the last scale; else none.
constexpr Chunk overreading_tail(int64_t values, int64_t blocksize) {
  const int64_t rest = values % kTile;
  const int64_t count = rest + blocksize <= kTile ? rest : 0;
  return {values - count, static_cast<int>(count)};
}

}  // namespace rocd::impl::bitsandbytes
