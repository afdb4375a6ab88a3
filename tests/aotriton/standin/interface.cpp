// AOTriton's exported interface, as C++ declarations from which the compiler derives the names and
// layouts. Built once for each release, with STANDIN_MINOR, STANDIN_PATCH and STANDIN_NAMESPACE.
#include "engine.hpp"

#define STANDIN_QUOTE(text) #text
#define STANDIN_COMMENT(minor, patch) "AOTriton 0." STANDIN_QUOTE(minor) "." STANDIN_QUOTE(patch)
#if STANDIN_MINOR >= 9
asm(".ident \"" STANDIN_COMMENT(STANDIN_MINOR, STANDIN_PATCH) "\"");
#endif

#pragma GCC visibility push(default)

struct ihipStream_t;

namespace STANDIN_NAMESPACE {

template <int Rank>
struct TensorView {
  void* base;
  uint64_t sizes[Rank];
  uint64_t strides[Rank];
  int32_t dtype;
};

template <>
struct TensorView<0> {
  void* base;
  int32_t dtype;
};

template <class Native>
struct StreamTemplate {
  Native native;
};

using Stream = StreamTemplate<ihipStream_t*>;
using T0 = TensorView<0>;
using T1 = TensorView<1>;
using T2 = TensorView<2>;
using T4 = TensorView<4>;

namespace {

using standin_aotriton::Forward;

constexpr standin_aotriton::Release kRelease = {STANDIN_MINOR, STANDIN_PATCH};

template <int Rank>
standin_aotriton::Tensor plain(const TensorView<Rank>& view) {
  standin_aotriton::Tensor tensor{view.base, view.dtype};
  for (int axis = 0; axis < Rank; ++axis) {
    tensor.size[axis] = static_cast<int64_t>(view.sizes[axis]);
    tensor.stride[axis] = static_cast<int64_t>(view.strides[axis]);
  }
  return tensor;
}

Forward dense(const T4& q, const T4& k, const T4& v, const T4& bias, float scale, const T2& lse,
              const T4& out, float dropout) {
  Forward call{kRelease, plain(q), plain(k), plain(v), plain(bias), plain(out), plain(lse)};
  call.max_seqlen_q = static_cast<int32_t>(q.sizes[2]);
  call.max_seqlen_k = static_cast<int32_t>(k.sizes[2]);
  call.scale = scale;
  call.dropout = dropout;
  return call;
}

void pack(Forward& call, const T1& cu_q, const T1& cu_k, int32_t max_q, int32_t max_k) {
  call.cu_seqlens_q = plain(cu_q);
  call.cu_seqlens_k = plain(cu_k);
  call.max_seqlen_q = max_q;
  call.max_seqlen_k = max_k;
}

#if STANDIN_MINOR <= 9
int launch_v2(Forward call, bool causal, T0 counter, Stream stream) {
  if (STANDIN_MINOR == 9 && causal && !counter.base) return 1;
  call.masked = causal;
  call.window_left = call.window_right =
      STANDIN_MINOR == 7 ? standin_aotriton::kBottomRight : standin_aotriton::kTopLeft;
  call.counter = counter.base;
  return standin_aotriton::forward(call, stream.native);
}
#endif

}  // namespace

namespace v2::flash {

struct FwdExtraArguments;

int check_gpu(Stream) { return standin_aotriton::check_gpu(); }

// NOLINTBEGIN(performance-unnecessary-value-param): passing by value is the interface.
#if STANDIN_MINOR <= 8
int attn_fwd(T4 q, T4 k, T4 v, T4 bias, float scale, T2 lse, T4 out, float dropout, T0, T0, int64_t,
             T0, T0, T4, bool causal, Stream stream, FwdExtraArguments*) {
  return launch_v2(dense(q, k, v, bias, scale, lse, out, dropout), causal, {}, stream);
}

int attn_fwd_compact_varlen(T4 q, T4 k, T4 v, T1 cu_q, T1 cu_k, int32_t max_q, int32_t max_k,
                            T4 bias, float scale, T2 lse, T4 out, float dropout, T0, T0, int64_t,
                            T0, T0, T4, bool causal, Stream stream, FwdExtraArguments*) {
  Forward call = dense(q, k, v, bias, scale, lse, out, dropout);
  pack(call, cu_q, cu_k, max_q, max_k);
  return launch_v2(call, causal, {}, stream);
}
#elif STANDIN_MINOR == 9
int attn_fwd(T4 q, T4 k, T4 v, T4 bias, float scale, T2 lse, T4 out, float dropout, T0, T0, int64_t,
             T0, T0, T4, bool causal, T0 counter, Stream stream, FwdExtraArguments*) {
  return launch_v2(dense(q, k, v, bias, scale, lse, out, dropout), causal, counter, stream);
}

int attn_fwd_compact_varlen(T4 q, T4 k, T4 v, T4 bias, T1 cu_q, T1 cu_k, int32_t max_q,
                            int32_t max_k, float scale, T2 lse, T4 out, float dropout, T0, T0,
                            int64_t, T0, T0, T4, bool causal, T0 counter, Stream stream,
                            FwdExtraArguments*) {
  Forward call = dense(q, k, v, bias, scale, lse, out, dropout);
  pack(call, cu_q, cu_k, max_q, max_k);
  return launch_v2(call, causal, counter, stream);
}
#endif
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace v2::flash

#if STANDIN_MINOR >= 10
namespace v3::flash {

struct attn_options {
  int force_backend_index;
};

struct attn_fwd_params {
  T4 query, key, value, bias;
  T2 alibi;
  float scale;
  T2 lse;
  T4 out;
  T1 cu_seqlens_q, cu_seqlens_k;
  int32_t max_seqlen_q, max_seqlen_k;
#if STANDIN_MINOR >= 12
  T1 seq_strides_q, seq_strides_k;
#endif
  float dropout;
  T0 seed, offset1;
  uint64_t offset2;
  T0 seed_output, offset_output;
  T4 encoded_softmax;
  T0 counter;
  int8_t causal_type, varlen_type;
  int32_t window_left, window_right;
};

static_assert(sizeof(attn_fwd_params) == (STANDIN_MINOR >= 12 ? 832 : 768));

int attn_fwd(const attn_fwd_params& in, int32_t version, Stream stream,
             [[maybe_unused]] const attn_options* options) {
  if (version != (STANDIN_MINOR >= 12 ? 3 : 1)) return 13;
  if (in.causal_type != 0 && in.causal_type != 3) return 801;
  Forward call = dense(in.query, in.key, in.value, in.bias, in.scale, in.lse, in.out, in.dropout);
  if (in.cu_seqlens_q.base) {
    pack(call, in.cu_seqlens_q, in.cu_seqlens_k, in.max_seqlen_q, in.max_seqlen_k);
  }
#if STANDIN_MINOR >= 12
  call.seq_strides_q = plain(in.seq_strides_q);
  call.seq_strides_k = plain(in.seq_strides_k);
  call.may_use_assembly = !options || options->force_backend_index != 0;
#endif
  call.masked = in.causal_type != 0;
  call.window_left = in.window_left;
  call.window_right = kRelease.before(11, 2) ? in.window_left : in.window_right;
  call.counter = in.counter.base;
  return standin_aotriton::forward(call, stream.native);
}

}  // namespace v3::flash
#endif

}  // namespace STANDIN_NAMESPACE

#pragma GCC visibility pop
