#pragma once

#include <memory>

#include "kernels/operations/trial.hpp"

namespace rocd::suite {

/// In the order of ROCD_WEIGHTS_*.
inline constexpr std::string_view kWeightFormats[] = {
    "dense",   "q4_0",           "q4_1",   "q5_0",   "q5_1",       "q8_0", "q4_k",
    "q5_k",    "q6_k",           "iq4_nl", "iq4_xs", "gguf_mxfp4", "awq",  "gptq",
    "gptq_v2", "pack_quantized", "mxfp4",  "fp8",    "nf4",        "fp4"};

struct CheckpointSpec {
  std::string_view format = "q4_0";
  int64_t n = 16, k = 256;
  int64_t experts = 0;
  // Each of the rest is ignored by the formats that have no such choice.
  int64_t group_size = 32, group_rows = 1;
  Type stored = Type::f16;  ///< u8 stands for E8M0.
  bool symmetric = false;
  bool group_index = false;
  bool any_bits = false;  ///< Otherwise each weight is finite, and of ordinary size.
  Layout layout = Layout::dense;
  bool imported = true;  ///< On the CPU, before the call.
};

struct ImportSpec {
  CheckpointSpec weights;
};

struct DecodeSpec {
  Type type = Type::f32;
  CheckpointSpec weights;
  int64_t first_row = 0, rows = 0;  ///< 0 rows: all, shaped like the weights.
  Layout layout = Layout::dense;
};

struct ProductSpec {
  Type type = Type::bf16;
  CheckpointSpec weights;
  int64_t m = 1, picks = 1;
  bool x_for_each_pick = false;
  bool bias = false;
  Layout layout = Layout::dense;
  std::function<double(int64_t)> x;       ///< By position. Absent: random.
  std::function<double(int64_t)> expert;  ///< Likewise, with some -1.
};

struct EncodeSpec {
  Type type = Type::f32;
  CheckpointSpec weights;
  Layout layout = Layout::dense;
  std::function<double(int64_t)> x;
};

std::unique_ptr<Trial> make_trial(const ImportSpec& spec, uint64_t seed);
std::unique_ptr<Trial> make_trial(const DecodeSpec& spec, uint64_t seed);
std::unique_ptr<Trial> make_trial(const ProductSpec& spec, uint64_t seed);
std::unique_ptr<Trial> make_trial(const EncodeSpec& spec, uint64_t seed);

}  // namespace rocd::suite
