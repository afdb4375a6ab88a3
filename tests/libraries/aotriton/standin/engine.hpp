// The part of the stand-in AOTriton that every release shares.
#pragma once

#include <cstdint>

namespace standin_aotriton {

struct Release {
  int minor, patch;

  [[nodiscard]] bool before(int other_minor, int other_patch = 0) const {
    return minor != other_minor ? minor < other_minor : patch < other_patch;
  }
};

struct Tensor {
  void* data;
  int dtype;
  int64_t size[4];
  int64_t stride[4];
};

inline constexpr int32_t kTopLeft = -2147483647;
inline constexpr int32_t kBottomRight = -2147483646;

struct Call {
  Release release;
  Tensor q, k, v, bias, out, lse;
  Tensor cu_seqlens_q, cu_seqlens_k, seq_strides_q, seq_strides_k;
  int32_t max_seqlen_q, max_seqlen_k;
  float scale, dropout;
  bool masked;
  int32_t window_left, window_right;
  void* counter;
  bool may_use_other_backend;  ///< Assembly or FlyDSL kernels, or backward's fused one.
  const void* seed;
  const void* offset1;
  uint64_t offset2;
  Tensor dout, dq, dk, dv, dbias, delta;
};

enum class Kernel { kForward, kPreprocess, kKeyGradients, kQueryGradients };

/// They return a hipError_t. STANDIN_AOTRITON makes them misbehave: "other_gpu", "throw",
/// "missing_image", "missing_dq_image", "write_nothing", "write_zeros", "only_head_128" or
/// "only_head_256".
int check_gpu();
int forward(const Call& call, void* stream);
int backward(const Call& call, void* stream);

/// What the GPU does with the call. Runs as queued work.
void run_kernel(Kernel kernel, const Call& call);

bool has_cue(const char* cue);

/// The compiled head size that serves the call, or 0.
int64_t compiled_head_size(const Call& call);

}  // namespace standin_aotriton
