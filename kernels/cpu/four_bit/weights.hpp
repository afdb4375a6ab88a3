// Reads values in bitsandbytes' 4-bit format.
#pragma once

#include "cpu/core/matrix.hpp"
#include "cpu/pairs/pair.hpp"

namespace rocd::impl::cpu {

inline constexpr int64_t kLeastBlocksize = 32;

class Weights {
 public:
  explicit Weights(const rocd_packed_4bit& packed);

  // The 16 values that codes stand for.
  const float* codebook() const { return codebook_; }
  rocd_format_4bit format() const { return packed_.format; }
  int block_shift() const { return block_shift_; }

  // The scales of `blocks`, in place or else in `scratch`. Either has a vector to spare after them.
  const float* scales(Span blocks, float* scratch) const;

  // Writes exactly values.size() floats.
  void decode(Span values, float* to) const;

  // Like load_block, from the values seen as a matrix with rows of `row_length`.
  void decode_block(int64_t row_length, Span rows, Span columns, Buffer<float> to) const;
  // The same, rounded to bf16 and with the columns paired.
  void decode_block(int64_t row_length, Span rows, Span columns, Buffer<Pair> to) const;

 private:
  float scale(int64_t block) const;
  void decode_scales(Span blocks, float* to) const;
  void decode_each(Span values, float* to) const;
  void prefetch_run(int64_t first, int64_t count) const;
  void decode_run(Span values, Pair* to) const;

  const rocd_packed_4bit& packed_;
  const float* codebook_;
  int block_shift_, nested_shift_;
};

}  // namespace rocd::impl::cpu
