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

template <int Rank>
struct LazyTensor {
  void* cookie;
  TensorView<Rank> (*acquire)(void* cookie_or_from_0_12_this);
  void (*dispose)(void* cookie_or_from_0_12_this);
#if STANDIN_MINOR >= 12
  TensorView<Rank> eager;

  TensorView<Rank> get() const {
    return eager.base ? eager : acquire(const_cast<LazyTensor*>(this));
  }
#else
  TensorView<Rank> get() const { return acquire(cookie); }
#endif
};

using Stream = StreamTemplate<ihipStream_t*>;
using T0 = TensorView<0>;
using T1 = TensorView<1>;
using T2 = TensorView<2>;
using T4 = TensorView<4>;

namespace {

using standin_aotriton::Call;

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

struct Dropout {
  float probability;
  T0 seed, offset1;
  uint64_t offset2;
};

Call dense(const T4& q, const T4& k, const T4& v, const T4& bias, float scale, const T2& lse,
           const T4& out, const Dropout& dropout) {
  Call call{kRelease, plain(q), plain(k), plain(v), plain(bias), plain(out), plain(lse)};
  call.max_seqlen_q = static_cast<int32_t>(q.sizes[2]);
  call.max_seqlen_k = static_cast<int32_t>(k.sizes[2]);
  call.scale = scale;
  call.dropout = dropout.probability;
  call.seed = dropout.seed.base;
  call.offset1 = dropout.offset1.base;
  call.offset2 = dropout.offset2;
  return call;
}

void pack(Call& call, const T1& cu_q, const T1& cu_k, int32_t max_q, int32_t max_k) {
  call.cu_seqlens_q = plain(cu_q);
  call.cu_seqlens_k = plain(cu_k);
  call.max_seqlen_q = max_q;
  call.max_seqlen_k = max_k;
}

[[maybe_unused]] void add_gradients(Call& call, const T4& dout, const T4& dq, const T4& dk,
                                    const T4& dv, const T4& dbias, const T2& delta) {
  call.dout = plain(dout);
  call.dq = plain(dq);
  call.dk = plain(dk);
  call.dv = plain(dv);
  call.dbias = plain(dbias);
  call.delta = plain(delta);
}

#if STANDIN_MINOR <= 9
Call with_mask(Call call, bool causal) {
  call.masked = causal;
  call.window_left = call.window_right =
      STANDIN_MINOR == 7 ? standin_aotriton::kBottomRight : standin_aotriton::kTopLeft;
  return call;
}

int launch_v2(Call call, bool causal, T0 counter, Stream stream) {
  if (STANDIN_MINOR == 9 && causal && !counter.base) return 1;
  call.counter = counter.base;
  return standin_aotriton::forward(with_mask(call, causal), stream.native);
}
#else
/// What the two directions' parameters have in common.
template <class Params>
Call from_params(const Params& in) {
  Call call = dense(in.query, in.key, in.value, in.bias, in.scale, in.lse, in.out,
                    {in.dropout, in.seed, in.offset1, in.offset2});
  if (in.cu_seqlens_q.base) {
    pack(call, in.cu_seqlens_q, in.cu_seqlens_k, in.max_seqlen_q, in.max_seqlen_k);
  }
#if STANDIN_MINOR >= 12
  call.seq_strides_q = plain(in.seq_strides_q);
  call.seq_strides_k = plain(in.seq_strides_k);
#endif
  call.masked = in.causal_type != 0;
  call.window_left = in.window_left;
  call.window_right = kRelease.before(11, 2) ? in.window_left : in.window_right;
  return call;
}

/// From 0.14 it checks that the arrays of a packed call agree in length.
bool lengths_agree(const Call& call) {
  if (kRelease.before(14) || !call.cu_seqlens_q.data) return true;
  const int64_t count = call.cu_seqlens_q.size[0];
  return count > 1 && call.cu_seqlens_k.size[0] >= count &&
         (!call.seq_strides_q.data ||
          (call.seq_strides_q.size[0] >= count && call.seq_strides_k.size[0] >= count - 1));
}
#endif

}  // namespace

namespace v2::flash {

struct FwdExtraArguments;
struct BwdExtraArguments;

int check_gpu(Stream) { return standin_aotriton::check_gpu(); }

// NOLINTBEGIN(performance-unnecessary-value-param): passing by value is the interface.
#if STANDIN_MINOR <= 8
int attn_fwd(T4 q, T4 k, T4 v, T4 bias, float scale, T2 lse, T4 out, float dropout, T0 seed,
             T0 offset1, int64_t offset2, T0, T0, T4, bool causal, Stream stream,
             FwdExtraArguments*) {
  return launch_v2(
      dense(q, k, v, bias, scale, lse, out, {dropout, seed, offset1, uint64_t(offset2)}), causal,
      {}, stream);
}

int attn_fwd_compact_varlen(T4 q, T4 k, T4 v, T1 cu_q, T1 cu_k, int32_t max_q, int32_t max_k,
                            T4 bias, float scale, T2 lse, T4 out, float dropout, T0 seed,
                            T0 offset1, int64_t offset2, T0, T0, T4, bool causal, Stream stream,
                            FwdExtraArguments*) {
  Call call = dense(q, k, v, bias, scale, lse, out, {dropout, seed, offset1, uint64_t(offset2)});
  pack(call, cu_q, cu_k, max_q, max_k);
  return launch_v2(call, causal, {}, stream);
}
#elif STANDIN_MINOR == 9
int attn_fwd(T4 q, T4 k, T4 v, T4 bias, float scale, T2 lse, T4 out, float dropout, T0 seed,
             T0 offset1, int64_t offset2, T0, T0, T4, bool causal, T0 counter, Stream stream,
             FwdExtraArguments*) {
  return launch_v2(
      dense(q, k, v, bias, scale, lse, out, {dropout, seed, offset1, uint64_t(offset2)}), causal,
      counter, stream);
}

int attn_fwd_compact_varlen(T4 q, T4 k, T4 v, T4 bias, T1 cu_q, T1 cu_k, int32_t max_q,
                            int32_t max_k, float scale, T2 lse, T4 out, float dropout, T0 seed,
                            T0 offset1, int64_t offset2, T0, T0, T4, bool causal, T0 counter,
                            Stream stream, FwdExtraArguments*) {
  Call call = dense(q, k, v, bias, scale, lse, out, {dropout, seed, offset1, uint64_t(offset2)});
  pack(call, cu_q, cu_k, max_q, max_k);
  return launch_v2(call, causal, counter, stream);
}

int attn_bwd(T4 q, T4 k, T4 v, T4 bias, float scale, T4 out, T4 dout, T4 dq, T4 dk, T4 dv, T4 dbias,
             T2 lse, T2 delta, float dropout, T0 seed, T0 offset1, int64_t offset2, bool causal,
             Stream stream, BwdExtraArguments*) {
  Call call = dense(q, k, v, bias, scale, lse, out, {dropout, seed, offset1, uint64_t(offset2)});
  add_gradients(call, dout, dq, dk, dv, dbias, delta);
  return standin_aotriton::backward(with_mask(call, causal), stream.native);
}

int attn_bwd_compact_varlen(T4 q, T4 k, T4 v, T1 cu_q, T1 cu_k, int32_t max_q, int32_t max_k,
                            T4 bias, float scale, T4 out, T4 dout, T4 dq, T4 dk, T4 dv, T4 dbias,
                            T2 lse, T2 delta, float dropout, T0 seed, T0 offset1, int64_t offset2,
                            bool causal, Stream stream, BwdExtraArguments*) {
  Call call = dense(q, k, v, bias, scale, lse, out, {dropout, seed, offset1, uint64_t(offset2)});
  pack(call, cu_q, cu_k, max_q, max_k);
  add_gradients(call, dout, dq, dk, dv, dbias, delta);
  return standin_aotriton::backward(with_mask(call, causal), stream.native);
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
  Call call = from_params(in);
  if (!lengths_agree(call)) return 1;
#if STANDIN_MINOR >= 12
  call.may_use_other_backend = !options || options->force_backend_index != 0;
#endif
  call.counter = in.counter.base;
  return standin_aotriton::forward(call, stream.native);
}

struct attn_bwd_params {
  T4 query, key, value, bias;
  float scale;
  T4 out, dout, dk, dv, dq, dbias;
  T2 lse;
#if STANDIN_MINOR == 10
  T2 delta;
#else
  LazyTensor<2> delta;
#endif
  T1 cu_seqlens_q, cu_seqlens_k;
  int32_t max_seqlen_q, max_seqlen_k;
#if STANDIN_MINOR >= 12
  T1 seq_strides_q, seq_strides_k;
#endif
  float dropout;
  T0 seed, offset1;
  uint64_t offset2;
  int8_t causal_type, varlen_type;
  int32_t window_left, window_right;
#if STANDIN_MINOR >= 11
  LazyTensor<4> dq_accumulator;
#endif
};

static_assert(sizeof(attn_bwd_params) == (STANDIN_MINOR >= 12 ? 1232 : 1040));

int attn_bwd(const attn_bwd_params& in, int32_t version, Stream stream,
             [[maybe_unused]] const attn_options* options) {
  if (version != (STANDIN_MINOR >= 12 ? 6 : STANDIN_MINOR == 11 ? 3 : 1)) return 13;
  if (in.causal_type != 0 && in.causal_type != 3) return 801;
  Call call = from_params(in);
  if (!lengths_agree(call)) return 1;
#if STANDIN_MINOR == 10
  add_gradients(call, in.dout, in.dq, in.dk, in.dv, in.dbias, in.delta);
#else
  add_gradients(call, in.dout, in.dq, in.dk, in.dv, in.dbias, in.delta.get());
  call.may_use_other_backend = !options || options->force_backend_index != 0;
#endif
  return standin_aotriton::backward(call, stream.native);
}

}  // namespace v3::flash
#endif

}  // namespace STANDIN_NAMESPACE

#pragma GCC visibility pop
