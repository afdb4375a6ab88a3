// AOTriton's C++ interface, restated as plain structs that are laid out and passed the same way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "platform/hip.hpp"
#include "providers/aotriton/releases.hpp"

namespace rocd::impl::aotriton::abi {

enum DType : int32_t { kUnknown = 0, kFloat32 = 1, kFloat16 = 2, kBFloat16 = 3, kInt32 = 12 };

/// A null `data` makes it absent. Strides count elements.
template <int Rank>
struct Tensor {
  const void* data;
  uint64_t sizes[Rank];
  uint64_t strides[Rank];
  DType dtype;
};

struct Scalar {
  const void* data;
  DType dtype;
};

inline constexpr int8_t kWindowed = 3;
// Given as both windows, they select a causal mask that is aligned to each sequence.
inline constexpr int32_t kTopLeftCausal = -2147483647;
inline constexpr int32_t kBottomRightCausal = -2147483646;

inline constexpr int8_t kCompactLengths = 1;
inline constexpr int8_t kStridedLengths = 3;

/// The part of attn_fwd_params before the fields that version 3 inserts.
struct ParamsHead {
  Tensor<4> q, k, v, bias;
  Tensor<2> alibi;
  float scale;
  Tensor<2> lse;
  Tensor<4> out;
  Tensor<1> cu_seqlens_q, cu_seqlens_k;
  int32_t max_seqlen_q, max_seqlen_k;
};

struct ParamsTail {
  float dropout;
  Scalar philox_seed, philox_offset1;
  uint64_t philox_offset2;
  Scalar philox_seed_output, philox_offset_output;
  Tensor<4> encoded_softmax;
  Scalar counter;
  int8_t causal_type, varlen_type;
  int32_t window_left, window_right;
};

struct Params1 {
  ParamsHead head;
  ParamsTail tail;
};

struct Params3 {
  ParamsHead head;
  Tensor<1> starts_q, starts_k;
  ParamsTail tail;
};

static_assert(sizeof(Params1) == 768 && offsetof(Params1, tail) == 576);
static_assert(sizeof(Params3) == 832 && offsetof(Params3, tail) == 640);

struct Options {
  int32_t backend;
  bool deterministic;
};

inline constexpr int32_t kTritonBackend = 0;

using CheckGpu = HipError(void* stream);
using ForwardV3 = HipError(const void* params, int32_t version, void* stream, const Options*);

/// Every v2 forward function: its own leading arguments, then those that they all share.
template <class... Leading>
struct V2 {
  template <class... Counter>
  using Function = HipError(Leading..., float scale, Tensor<2> lse, Tensor<4> out, float dropout,
                            Scalar seed, Scalar offset1, int64_t offset2, Scalar seed_output,
                            Scalar offset_output, Tensor<4> encoded_softmax, bool causal,
                            Counter..., void* stream, void* extra);
};

// Mangled names without the namespace, which a build may give a suffix.
inline constexpr std::string_view kCheckGpu =
    "2v25flash9check_gpuENS_14StreamTemplateIP12ihipStream_tEE";

constexpr std::string_view dense_symbol(Entry entry) {
  switch (entry) {
    case Entry::kV2:
      return "2v25flash8attn_fwdENS_10TensorViewILi4EEES3_S3_S3_fNS2_ILi2EEES3_fNS2_ILi0EEES5_lS5_"
             "S5_S3_bNS_14StreamTemplateIP12ihipStream_tEEPNS1_17FwdExtraArgumentsE";
    case Entry::kV2WithCounter:
      return "2v25flash8attn_fwdENS_10TensorViewILi4EEES3_S3_S3_fNS2_ILi2EEES3_fNS2_ILi0EEES5_lS5_"
             "S5_S3_bS5_NS_14StreamTemplateIP12ihipStream_tEEPNS1_17FwdExtraArgumentsE";
    default:
      return "2v35flash8attn_fwdERKNS1_15attn_fwd_paramsEiNS_14StreamTemplateIP12ihipStream_tEEPKN"
             "S1_12attn_optionsE";
  }
}

constexpr std::string_view packed_symbol(Entry entry) {
  switch (entry) {
    case Entry::kV2:
      return "2v25flash23attn_fwd_compact_varlenENS_10TensorViewILi4EEES3_S3_NS2_ILi1EEES4_iiS3_fN"
             "S2_ILi2EEES3_fNS2_ILi0EEES6_lS6_S6_S3_bNS_14StreamTemplateIP12ihipStream_tEEPNS1_17F"
             "wdExtraArgumentsE";
    case Entry::kV2WithCounter:
      return "2v25flash23attn_fwd_compact_varlenENS_10TensorViewILi4EEES3_S3_S3_NS2_ILi1EEES4_iifN"
             "S2_ILi2EEES3_fNS2_ILi0EEES6_lS6_S6_S3_bS6_NS_14StreamTemplateIP12ihipStream_tEEPNS1_"
             "17FwdExtraArgumentsE";
    default:
      return dense_symbol(entry);
  }
}

inline std::string mangled(const std::string& name_space, std::string_view symbol) {
  return "_ZN" + std::to_string(name_space.size()) + name_space + std::string(symbol);
}

}  // namespace rocd::impl::aotriton::abi
