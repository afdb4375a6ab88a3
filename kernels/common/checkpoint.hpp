// Where each format keeps a weight's code, scale and details, and their import into tiles.
#pragma once

#include "common/tiles.hpp"

namespace rocd::impl {

/// Of a checkpoint's tensor.
template <class T>
ROCD_ANYWHERE T& stored(const rocd_view& view, int64_t expert, int64_t i, int64_t j = 0,
                        int64_t l = 0) {
  return static_cast<T*>(view.data)[expert * view.stride[0] + i * view.stride[1] +
                                    j * view.stride[2] + l * view.stride[3]];
}

/// One row of W. Where `format` is a constant, all branching on it goes.
class CheckpointRow {
 public:
  ROCD_ANYWHERE CheckpointRow(const rocd_weight_matrix& weights, rocd_weight_format format,
                              int64_t expert, int64_t row)
      : w_(weights), format_(format), e_(expert), n_(row) {}

  [[nodiscard]] ROCD_ANYWHERE uint32_t code(uint32_t k) const {
    const uint32_t i = k % 32, j = k / 32 % 8;
    switch (format_) {
      case ROCD_WEIGHTS_Q4_0:
      case ROCD_WEIGHTS_IQ4_NL:
        return split_nibble(k, 2);
      case ROCD_WEIGHTS_Q4_1:
        return split_nibble(k, 4);
      case ROCD_WEIGHTS_Q5_0:
        return split_nibble(k, 6) | bits(k, 2 + i / 8, i % 8, 1) << 4;
      case ROCD_WEIGHTS_Q5_1:
        return split_nibble(k, 8) | bits(k, 4 + i / 8, i % 8, 1) << 4;
      case ROCD_WEIGHTS_Q8_0:
        return bits(k, 2 + i) ^ 0x80;
      case ROCD_WEIGHTS_Q4_K:
        return bits(k, 16 + j / 2 * 32 + i, j % 2 * 4, 4);
      case ROCD_WEIGHTS_Q5_K:
        return bits(k, 48 + j / 2 * 32 + i, j % 2 * 4, 4) | bits(k, 16 + i, j, 1) << 4;
      case ROCD_WEIGHTS_Q6_K:
        return bits(k, j / 4 * 64 + j % 2 * 32 + i, j % 4 / 2 * 4, 4) |
               bits(k, 128 + j / 4 * 32 + i, j % 4 * 2, 2) << 4;
      case ROCD_WEIGHTS_IQ4_XS:
        return split_nibble(k, 8 + 16 * j);
      case ROCD_WEIGHTS_GGUF_MXFP4:
        return split_nibble(k, 1);
      case ROCD_WEIGHTS_AWQ:
        return nibble(stored<uint32_t>(w_.codes, e_, k, n_ / 8), awq_position());
      case ROCD_WEIGHTS_GPTQ:
      case ROCD_WEIGHTS_GPTQ_V2:
        return nibble(stored<uint32_t>(w_.codes, e_, k / 8, n_), k % 8);
      case ROCD_WEIGHTS_PACK_QUANTIZED:
        return nibble(stored<uint32_t>(w_.codes, e_, n_, k / 8), k % 8);
      case ROCD_WEIGHTS_MXFP4:
        return nibble(stored<uint8_t>(w_.codes, e_, n_, k / 32, i / 2), k % 2);
      case ROCD_WEIGHTS_NF4:
      case ROCD_WEIGHTS_FP4:
        return nibble(stored<uint8_t>(w_.codes, e_, n_, k / 2), 1 - k % 2);
      case ROCD_WEIGHTS_FP8:
        return stored<uint8_t>(w_.codes, e_, n_, k);
      case ROCD_WEIGHTS_DENSE:
        return element(w_.codes, n_, k);
      default:
        static_assert(kWeightFormatCount == 20, "a new format needs its place in this class");
        __builtin_unreachable();
    }
  }

  // For these two, `k` counts columns in the order of their groups.

  [[nodiscard]] ROCD_ANYWHERE uint32_t scale(uint32_t k, uint32_t bytes) const {
    if (weight_format(format_).block != 0) {
      uint32_t word = 0;
      for (uint32_t b = 0; b < bytes; ++b) {
        word |= bits(k, weight_format(format_).scale_offset + b) << 8 * b;
      }
      return word;
    }
    const bool is_transposed = format_ >= ROCD_WEIGHTS_AWQ && format_ <= ROCD_WEIGHTS_GPTQ_V2;
    const uint32_t row = static_cast<uint32_t>(n_) / static_cast<uint32_t>(w_.group_rows);
    return is_transposed ? element(w_.scales, group(k), row) : element(w_.scales, row, group(k));
  }

  [[nodiscard]] ROCD_ANYWHERE uint32_t details(uint32_t k) const {
    const uint32_t j = k / 32 % 8;
    switch (format_) {
      case ROCD_WEIGHTS_Q4_K:
      case ROCD_WEIGHTS_Q5_K:
        if (j < 4) return bits(k, 4 + j, 0, 6) | bits(k, 8 + j, 0, 6) << 8;
        return bits(k, 8 + j, 0, 4) | bits(k, j, 6, 2) << 4 |
               (bits(k, 8 + j, 4, 4) | bits(k, 4 + j, 6, 2) << 4) << 8;
      case ROCD_WEIGHTS_Q6_K:
        return bits(k, 192 + k % 256 / 16);
      case ROCD_WEIGHTS_IQ4_XS:
        return (bits(k, 4 + j / 2, j % 2 * 4, 4) | bits(k, 2 + j / 4, j % 4 * 2, 2) << 4) - 32;
      case ROCD_WEIGHTS_AWQ:
        return nibble(stored<uint32_t>(w_.zeros, e_, group(k), n_ / 8), awq_position());
      case ROCD_WEIGHTS_GPTQ:
        // The writer subtracted this from the whole word, so a zero point of 0 has borrowed.
        return nibble(stored<uint32_t>(w_.zeros, e_, group(k), n_ / 8) + 0x11111111, n_ % 8);
      case ROCD_WEIGHTS_GPTQ_V2:
        return nibble(stored<uint32_t>(w_.zeros, e_, group(k), n_ / 8), n_ % 8);
      case ROCD_WEIGHTS_PACK_QUANTIZED:
        return nibble(stored<uint32_t>(w_.zeros, e_, n_ / 8, group(k)), n_ % 8);
      default:
        return 0;
    }
  }

 private:
  static ROCD_ANYWHERE uint32_t nibble(uint32_t word, int64_t index) {
    return word >> 4 * index & 15;
  }

  [[nodiscard]] ROCD_ANYWHERE int64_t awq_position() const { return n_ % 8 / 2 + n_ % 2 * 4; }
  [[nodiscard]] ROCD_ANYWHERE uint32_t group(uint32_t k) const {
    return k / static_cast<uint32_t>(w_.group_size);
  }

  /// Of a byte in the GGUF block that holds column `k`.
  [[nodiscard]] ROCD_ANYWHERE uint32_t bits(uint32_t k, uint32_t byte, uint32_t first = 0,
                                            uint32_t count = 8) const {
    const WeightFormat& format = weight_format(format_);
    const int64_t block = format.block == 256 ? k / 256 : k / 32;
    return stored<uint8_t>(w_.codes, e_, n_, block * format.block_bytes + byte) >> first &
           ((1u << count) - 1);
  }

  /// 16 bytes hold 16 codes in their low nibbles, and the next 16 in their high ones.
  [[nodiscard]] ROCD_ANYWHERE uint32_t split_nibble(uint32_t k, uint32_t offset) const {
    return bits(k, offset + k % 16, k / 16 % 2 * 4, 4);
  }

  [[nodiscard]] ROCD_ANYWHERE uint32_t element(const rocd_view& view, int64_t i, int64_t j) const {
    if (w_.stored_type == ROCD_TYPE_E8M0) return stored<uint8_t>(view, e_, i, j);
    // Bytewise, since the memory holds floats.
    uint32_t word = 0;
    if (w_.stored_type == ROCD_TYPE_F32) {
      __builtin_memcpy(&word, &stored<uint32_t>(view, e_, i, j), 4);
    } else {
      __builtin_memcpy(&word, &stored<uint16_t>(view, e_, i, j), 2);
    }
    return word;
  }

  const rocd_weight_matrix& w_;
  rocd_weight_format format_;
  int64_t e_, n_;
};

ROCD_ANYWHERE void put_bytes(char* to, uint32_t word, uint32_t bytes) {
  for (uint32_t b = 0; b < bytes; ++b) to[b] = static_cast<char>(word >> 8 * b);
}

/// Lists the columns of one group. With a group index, all groups' must come before any slice.
ROCD_ANYWHERE void order_group(const rocd_weight_matrix& weights, const TileLayout& layout,
                               char* out, int64_t expert, int64_t group) {
  int64_t at = group * weights.group_size;
  for (int32_t k = 0; k < weights.k && at < weights.k; ++k) {
    if (stored<int32_t>(weights.group_index, expert, k) != group) continue;
    __builtin_memcpy(out + layout.order_offset + (expert * weights.k + at++) * 4, &k, 4);
  }
}

/// Writes one row of a slice, with whatever starts there. `row` may be a last tile's spare one.
ROCD_ANYWHERE void import_slice(const rocd_weight_matrix& weights, rocd_weight_format format,
                                const TileLayout& layout, char* out, int64_t expert, int64_t row,
                                uint32_t first) {
  const CheckpointRow source(weights, format, expert, row < weights.n ? row : weights.n - 1);
  const auto code = [&](uint32_t column) -> uint32_t {
    if (column >= weights.k) return 0;
    return source.code(static_cast<uint32_t>(source_column(weights, layout, out, expert, column)));
  };
  const CodeKind codes = weight_format(format).codes;
  if (codes == CodeKind::kDense) {
    char* to = out + ((expert * weights.n + row) * layout.depth + first) * layout.scale_bytes;
    for (uint32_t i = 0; i < kSliceColumns && row < weights.n; ++i, to += layout.scale_bytes) {
      put_bytes(to, code(first + i), layout.scale_bytes);
    }
    return;
  }

  char* tile = out + layout.tile_offset(expert, row);
  const int own = static_cast<int>(row % kTileHeight);
  if ((first & ((int64_t{1} << layout.scale_shift) - 1)) == 0) {
    put_bytes(tile + layout.scale_offset(first, own), source.scale(first, layout.scale_bytes),
              layout.scale_bytes);
  }
  if ((first & ((int64_t{1} << layout.group_shift) - 1)) == 0 && layout.detail_bytes != 0) {
    put_bytes(tile + layout.detail_offset(first, own), source.details(first), layout.detail_bytes);
  }
  if (first == 0) {
    for (int64_t at = layout.padding_offset + own; at < layout.codes_offset; at += kTileHeight) {
      tile[at] = 0;
    }
  }

  const int lines = lines_in_slice(codes);
  char* slice = tile + layout.codes_offset + int64_t{first} / kSliceColumns * lines * kLineBytes;
  const auto put_line = [&](int64_t line, uint32_t word) {
    __builtin_memcpy(slice + line * kLineBytes + int64_t{own} * 4, &word, 4);
  };
  uint32_t earlier = 0, high_bits = 0;
  for (uint32_t quad = 0; quad < 4; ++quad) {
    uint32_t word = 0;
    for (uint32_t b = 0; b < 4; ++b) word |= code(first + 4 * quad + b) << 8 * b;
    if (lines == 4) {
      put_line(quad, word);
    } else if (quad % 2 == 1) {
      put_line(quad / 2, (earlier & 0x0f0f0f0f) | (word & 0x0f0f0f0f) << 4);
    }
    high_bits |= (word >> 4 & 0x03030303) << 2 * quad;
    earlier = word;
  }
  if (codes == CodeKind::kSixBits) put_line(2, high_bits);
}

}  // namespace rocd::impl
