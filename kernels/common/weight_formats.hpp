// The formats in which checkpoints store weights: a row for each.
//
// Every weight is scale * value(code) + minimum, so a row says which of a few kinds of code, scale
// and detail it is imported as. checkpoint.hpp says where a checkpoint keeps them.
#pragma once

#include "common/codebooks.hpp"

namespace rocd::impl {

/// Kernels have a loop for each. The value of an integer code is the code less its zero point.
enum class CodeKind : int32_t {
  kNibbles,
  kIntegerTable,
  kFloatTable,
  kSixBits,
  kBytes,
  kFp8,
  kDense
};

enum class ScaleKind : int32_t {
  kAsStored,  ///< In a row: the checkpoint's tensor says.
  kFloat32 = ROCD_TYPE_F32,
  kFloat16 = ROCD_TYPE_F16,
  kBfloat16 = ROCD_TYPE_BF16,
  kPowers = ROCD_TYPE_E8M0,  ///< 2^(byte - 127), or NaN for 255.
  kHalvedPowers,             ///< 2^(byte - 128). It keeps ggml's largest scale finite.
  kF16AndMinimum,            ///< Two f16.
};

/// What a group has besides its scale. With factors, the scale is that of 256 columns.
enum class DetailKind : int32_t {
  kNone,
  kZeroPoint,  ///< u8.
  kFactor,     ///< i8, of the scale.
  kFactors,    ///< Two u8: of the scale, and of the negated minimum.
};

struct CodeValues {
  float values[16];
  float step = 1;  ///< Of CodeKind::kIntegerTable: each value is up to 127 of these.
};

struct WeightFormat {
  rocd_weight_format id;
  char name[16];
  CodeKind codes;
  int zero_point = 0;  ///< Unless each group has its own.
  ScaleKind scales = ScaleKind::kAsStored;
  DetailKind details = DetailKind::kNone;
  int group = 0;  ///< The columns that share a scale and its details. 0: the caller says.
  // GGUF's blocks.
  int block = 0, block_bytes = 0, scale_offset = 0;
  CodeValues table = {};
};

inline constexpr CodeValues kIq4Values = {
    {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
inline constexpr CodeValues kE2m1Values = {
    {0, 0.5f, 1, 1.5f, 2, 3, 4, 6, -0.0f, -0.5f, -1, -1.5f, -2, -3, -4, -6}, 0.5f};
inline constexpr CodeValues kDoubledE2m1Values = {
    {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};

constexpr CodeValues values_of(const Codebook& book) {
  CodeValues table{};
  for (int code = 0; code < 16; ++code) table.values[code] = book.values[code];
  return table;
}

// In the order of their numbers, from 1.
// clang-format off
inline constexpr WeightFormat kWeightFormats[] = {
  {ROCD_WEIGHTS_DENSE,  "dense",  CodeKind::kDense},
  {ROCD_WEIGHTS_Q4_0,   "q4_0",   CodeKind::kNibbles,      8,   ScaleKind::kFloat16,       DetailKind::kNone,    32, 32,  18},
  {ROCD_WEIGHTS_Q4_1,   "q4_1",   CodeKind::kNibbles,      0,   ScaleKind::kF16AndMinimum, DetailKind::kNone,    32, 32,  20},
  {ROCD_WEIGHTS_Q5_0,   "q5_0",   CodeKind::kSixBits,      16,  ScaleKind::kFloat16,       DetailKind::kNone,    32, 32,  22},
  {ROCD_WEIGHTS_Q5_1,   "q5_1",   CodeKind::kSixBits,      0,   ScaleKind::kF16AndMinimum, DetailKind::kNone,    32, 32,  24},
  {ROCD_WEIGHTS_Q8_0,   "q8_0",   CodeKind::kBytes,        128, ScaleKind::kFloat16,       DetailKind::kNone,    32, 32,  34},
  {ROCD_WEIGHTS_Q4_K,   "q4_k",   CodeKind::kNibbles,      0,   ScaleKind::kF16AndMinimum, DetailKind::kFactors, 32, 256, 144},
  {ROCD_WEIGHTS_Q5_K,   "q5_k",   CodeKind::kSixBits,      0,   ScaleKind::kF16AndMinimum, DetailKind::kFactors, 32, 256, 176},
  {ROCD_WEIGHTS_Q6_K,   "q6_k",   CodeKind::kSixBits,      32,  ScaleKind::kFloat16,       DetailKind::kFactor,  16, 256, 210, 208},
  {ROCD_WEIGHTS_IQ4_NL, "iq4_nl", CodeKind::kIntegerTable, 0,   ScaleKind::kFloat16,       DetailKind::kNone,    32, 32,  18,  0,   kIq4Values},
  {ROCD_WEIGHTS_IQ4_XS, "iq4_xs", CodeKind::kIntegerTable, 0,   ScaleKind::kFloat16,       DetailKind::kFactor,  32, 256, 136, 0,   kIq4Values},
  {ROCD_WEIGHTS_GGUF_MXFP4, "gguf_mxfp4", CodeKind::kIntegerTable, 0,   ScaleKind::kHalvedPowers,  DetailKind::kNone,    32, 32,  17,  0,   kDoubledE2m1Values},
  {ROCD_WEIGHTS_AWQ,            "awq",            CodeKind::kNibbles},
  {ROCD_WEIGHTS_GPTQ,           "gptq",           CodeKind::kNibbles},
  {ROCD_WEIGHTS_GPTQ_V2,        "gptq_v2",        CodeKind::kNibbles},
  {ROCD_WEIGHTS_PACK_QUANTIZED, "pack_quantized", CodeKind::kNibbles, 8},
  {.id = ROCD_WEIGHTS_MXFP4, .name = {"mxfp4"}, .codes = CodeKind::kIntegerTable, .scales = ScaleKind::kPowers, .group = 32, .table = kE2m1Values},
  {ROCD_WEIGHTS_FP8, "fp8", CodeKind::kFp8},
  {.id = ROCD_WEIGHTS_NF4, .name = {"nf4"}, .codes = CodeKind::kFloatTable, .table = values_of(codebook_of(ROCD_FORMAT_NF4))},
  {.id = ROCD_WEIGHTS_FP4, .name = {"fp4"}, .codes = CodeKind::kFloatTable, .table = values_of(codebook_of(ROCD_FORMAT_FP4))},
};
// clang-format on

inline constexpr int kWeightFormatCount = sizeof kWeightFormats / sizeof kWeightFormats[0];

constexpr const WeightFormat& weight_format(rocd_weight_format id) {
  return kWeightFormats[id - 1];
}

static_assert(
    [] {
      for (int row = 0; row < kWeightFormatCount; ++row) {
        if (kWeightFormats[row].id != row + 1) return false;
      }
      return true;
    }(),
    "rows are in the order of their numbers");

}  // namespace rocd::impl
