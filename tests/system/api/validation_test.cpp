#include "system/api/validation.hpp"

#include <cmath>

namespace rocd {
namespace {

TEST_F(Validation, Tensors) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  const auto shifted = [](const Tensor& original, uint64_t bytes) {
    rocd_tensor c = original.c();
    c.byte_offset = bytes;
    return Tensor(c);
  };
  expect_refusals(
      gemm(),
      {{"rocd_gemm: b is NULL", SPOIL(call.b = {})},
       {"a.data is NULL, but its shape is (3, 4)", SPOIL(call.a = Tensor(nullptr, f32, {3, 4}))},
       {"b is on gpu:1, but a is on cpu", SPOIL(call.b = tensor(f32, {4, 5}, gpu(1)))},
       {"a.device.type is 2", SPOIL(call.a = tensor(f32, {3, 4}, {2, 0}))},
       {"out has type f16, but a has type f32", SPOIL(call.out = tensor(f16, {3, 5}))},
       {"a has type i32; gemm takes f64", SPOIL(call.a = tensor(i32, {3, 4}))},
       {"f32x4", SPOIL(call.a = tensor({ROCD_CODE_FLOAT, 32, 4}, {3, 4}))},
       {"a.shape[0] is -3", SPOIL(call.a = tensor(f32, {-3, 4}))},
       {"a.strides[1] is -1", SPOIL(call.a = call.a.with_strides({4, -1}))},
       {"a, with shape (1099511627776, 1099511627776)",
        SPOIL(call.a = tensor(f32, {kHuge, kHuge}))},
       {"overflows", SPOIL(call.a = call.a.with_strides({INT64_MAX, 1}))},
       {"overflows", SPOIL(call.a = tensor(f32, {0, kHuge, kHuge}))},
       {"overflows the address space", SPOIL(call.a = shifted(call.a, UINT64_MAX - 3))},
       {"not aligned to its 4-byte", SPOIL(call.a = shifted(call.a, 2))},
       {"out overlaps itself", SPOIL(call.out = call.out.with_strides({4, 1}))},
       {"out overlaps itself", SPOIL(call.out = call.out.with_strides({0, 1}))},
       {") overlaps a (48 bytes", SPOIL(call.out = Tensor(call.a.c().data, f32, {3, 5}))},
       {") overlaps c (", SPOIL(call.beta = 1, call.c = shifted(call.out, 4))}});
}

TEST_F(Validation, Gemm) {
  expect_refusals(
      gemm(),
      {{"a's K is 4, but b's is 6", SPOIL(call.b = tensor(f32, {6, 5}))},
       {"out has shape (5, 3); it must end in (M, N) = (3, 5)",
        SPOIL(call.out = tensor(f32, {5, 3}))},
       {"a has rank 1", SPOIL(call.a = tensor(f32, {4}))},
       {"a has shape (2, 3, 4), which does not broadcast", SPOIL(call.a = tensor(f32, {2, 3, 4}))},
       {"c is NULL, but beta is 2", SPOIL(call.beta = 2)},
       {"c has shape (4), which does not", SPOIL(call.beta = 1, call.c = tensor(f32, {4}))},
       {"alpha is nan", SPOIL(call.alpha = NAN)}});
  expect_refusals(
      Gemm{.a = tensor(bf16, {3, 4}), .b = tensor(bf16, {4, 5}), .out = tensor(f32, {3, 5})},
      {{"out has type f16, but a has type bf16; it must have that, or f32",
        SPOIL(call.out = tensor(f16, {3, 5}))},
       {"c has type bf16, but out has type f32",
        SPOIL(call.beta = 1, call.c = tensor(bf16, {5}))}});
}

TEST_F(Validation, Attention) {
  rocd_dropout certain{.struct_size = sizeof(certain), .probability = 1};
  expect_refusals(
      attention(),
      {{"q has type f64", SPOIL(call.q = tensor(f64, {2, 4, 3, 8}))},
       {"k has head size 7, but q has 8", SPOIL(call.k = tensor(f16, {2, 2, 5, 7}))},
       {"q has head size 577; it must be from 1 to 576",
        SPOIL(call.q = tensor(f16, {2, 4, 3, 577}))},
       {"4 heads, which is not a multiple of k's 3", SPOIL(call.k = tensor(f16, {2, 3, 5, 8}))},
       {"v has shape (2, 2, 4, 6)", SPOIL(call.v = tensor(f16, {2, 2, 4, 6}))},
       {"(B, Hq, Sq, Dv) = (2, 4, 3, 6)", SPOIL(call.out = tensor(f16, {2, 4, 3, 8}))},
       {"k has batch size 1, but q has 2",
        SPOIL(call.k = tensor(f16, {1, 2, 5, 8}), call.v = tensor(f16, {1, 2, 5, 6}))},
       {"lse has type f16; it must be f32", SPOIL(call.lse = tensor(f16, {2, 4, 3}))},
       {"(B, Hq, Sq, Sk) = (2, 4, 3, 5)", SPOIL(call.bias = tensor(f16, {3, 4}))},
       {"bias has type bf16, but q has type f16", SPOIL(call.bias = tensor(bf16, {3, 5}))},
       {"causal is 3", SPOIL(call.causal = 3)},
       {"window_left is -1", SPOIL(call.window_left = -1)},
       {"scale is inf", SPOIL(call.scale = INFINITY)},
       {"softcap is -1", SPOIL(call.softcap = -1)},
       {"sinks has 2 elements; it must have Hq = 4", SPOIL(call.sinks = tensor(f32, {2}))},
       {"seqlens_k[1] is 6; it must be from 0 to 5", SPOIL(call.seqlens_k = integers({5, 6}))},
       {"seqlens_k is NULL", SPOIL(call.block_table = integers({0, 1}, {2, 1}))},
       {"block_table[1, 1] is 2, but k has 2 pages",
        SPOIL(call.seqlens_k = integers({5, 6}),
              call.block_table = integers({0, 9, 1, 2}, {2, 2}))},
       {"dropout.probability is 1", SPOIL(call.dropout = &certain)}});
}

TEST_F(Validation, MasksSlopesAndCaches) {
  expect_refusals(
      attention(),
      {{"mask has shape (3, 4), which does not broadcast to (B, Hq, Sq, Sk) = (2, 4, 3, 5)",
        SPOIL(call.mask = tensor(boolean, {3, 4}))},
       {"mask has type f16; it must be bool", SPOIL(call.mask = tensor(f16, {3, 5}))},
       {"bias has type bool", SPOIL(call.bias = tensor(boolean, {3, 5}))},
       {"alibi_slopes has shape (2), which does not broadcast to (sequences, Hq) = (2, 4)",
        SPOIL(call.alibi_slopes = tensor(f32, {2}))},
       {"alibi_slopes has shape (3, 4)", SPOIL(call.alibi_slopes = tensor(f32, {3, 4}))},
       {"alibi_slopes has type f16; it must be f32", SPOIL(call.alibi_slopes = tensor(f16, {4}))},
       {"align is 3", SPOIL(call.align = 3)},
       {"align and causal name different diagonals",
        SPOIL(call.align = ROCD_CAUSAL_BOTTOM_RIGHT, call.causal = ROCD_CAUSAL_TOP_LEFT)},
       {"k_scale is nan, but it must be finite", SPOIL(call.k_scale = NAN)},
       {"v_scale is -inf, but it must be finite", SPOIL(call.v_scale = -INFINITY)},
       {"their product must be finite", SPOIL(call.k_scale = call.scale = 1e30F)},
       {"k has type f32, but q has type f16", SPOIL(call.k = tensor(f32, {2, 2, 5, 8}))},
       {"v has type f16, but k has type f8_e4m3fn", SPOIL(call.k = tensor(e4m3fn, {2, 2, 5, 8}))}});
}

TEST_F(Validation, PackedSequences) {
  const Attention packed{.q = tensor(f32, {1, 1, 6, 8}),
                         .k = tensor(f32, {1, 1, 7, 8}),
                         .v = tensor(f32, {1, 1, 7, 8}),
                         .out = tensor(f32, {1, 1, 6, 8}),
                         .cu_seqlens_q = integers({0, 2, 6}),
                         .cu_seqlens_k = integers({0, 3, 7})};
  expect_refusals(packed,
                  {{"cu_seqlens_q is NULL", SPOIL(call.cu_seqlens_q = {})},
                   {"neither cu_seqlens_k nor seqlens_k", SPOIL(call.cu_seqlens_k = {})},
                   {"are both given", SPOIL(call.seqlens_k = integers({1, 1}))},
                   {"cu_seqlens_k has 2 elements", SPOIL(call.cu_seqlens_k = integers({0, 7}))},
                   {"cu_seqlens_q[2] is 1", SPOIL(call.cu_seqlens_q = integers({0, 2, 1}))},
                   {"cu_seqlens_k[2] is 8", SPOIL(call.cu_seqlens_k = integers({0, 3, 8}))},
                   {"4 rows, but max_seqlen_q is 3", SPOIL(call.max_seqlen_q = 3)}});
}

TEST_F(Validation, Backward) {
  rocd_dropout unpaired{.struct_size = sizeof(unpaired), .probability = 0.5};
  AttentionBackward backward{attention(), tensor(f16, {2, 4, 3, 6}), tensor(f16, {2, 4, 3, 8}),
                             tensor(f16, {2, 2, 5, 8}), tensor(f16, {2, 2, 5, 6})};
  backward.forward.lse = tensor(f32, {2, 4, 3});
  expect_refusals(
      backward,
      {{"lse is NULL", SPOIL(call.forward.lse = {})},
       {"dk has shape (2, 4, 3, 8); it must be k = (2, 2, 5, 8)",
        SPOIL(call.dk = tensor(f16, {2, 4, 3, 8}))},
       {") overlaps q (", SPOIL(call.dq = call.forward.q)},
       {"seqlens_k, for which there is no backward",
        SPOIL(call.forward.seqlens_k = integers({1, 1}))},
       {"k has type f8_e4m3fn, but q has type f16; only forward converts",
        SPOIL(call.forward.k = tensor(e4m3fn, {2, 2, 5, 8}),
              call.forward.v = tensor(e4m3fn, {2, 2, 5, 6}))},
       {"v_scale, for which there is no backward", SPOIL(call.forward.v_scale = 2)},
       {"dsinks is given, but forward has no sinks", SPOIL(call.dsinks = tensor(f32, {4}))},
       {"dsinks has 3 elements",
        SPOIL(call.forward.sinks = tensor(f32, {4}), call.dsinks = tensor(f32, {3}))},
       {"dropout.mask_id is 0", SPOIL(call.forward.dropout = &unpaired)}});
}

TEST_F(Validation, FourBit) {
  expect_refusals(
      Matmul4bit{.x = tensor(f32, {3, 32}), .weights = weights(), .out = tensor(f32, {3, 4})},
      {{"weights.format is 0", SPOIL(call.weights.format = 0)},
       {"blocksize is 48; it must be a power of two", SPOIL(call.weights.blocksize = 48)},
       {"blocksize is 8192", SPOIL(call.weights.blocksize = 8192)},
       {"packed has 64 elements; it must have ceil(values / 2) = 80",
        SPOIL(call.out = tensor(f32, {3, 5}))},
       {"absmax has 2 elements", SPOIL(call.weights.blocksize = 32)},
       {"absmax has type u8; it must be f32", SPOIL(call.weights.absmax = tensor(u8, {2}))},
       {"nested_map is NULL", SPOIL(call.weights.nested_absmax = tensor(f32, {1}))},
       {"only the last size may differ", SPOIL(call.out = tensor(f32, {2, 4}))},
       {"bias has 3 elements; it must have N = 4", SPOIL(call.bias = tensor(f32, {3}))}});
  expect_refusals(Quantize4bit{tensor(f16, {128}), weights()},
                  {{"has nested scales", SPOIL(call.out.nested_offset = 1)},
                   {"overlaps", SPOIL(call.out.packed = Tensor(call.x.c().data, u8, {64}))}});
}

TEST_F(Validation, StructSizesAndUnknownFields) {
  const Gemm valid = gemm();
  detail::CCall structs({});
  struct {
    rocd_gemm_args args;
    uint64_t newer_field;
  } newer{structs.args(valid), 1};
  rocd_gemm_args& args = newer.args;
  const std::string own_size = std::to_string(sizeof args);

  expect_refusal(rocd_gemm(nullptr, nullptr, nullptr), "args is NULL");
  expect_refusal(rocd_prepare(nullptr, 77, &args, nullptr, nullptr), "op is 77");
  args.struct_size = 8;
  expect_refusal(rocd_gemm(nullptr, &args, nullptr),
                 "args.struct_size is 8; set it to the struct's size, " + own_size);
  args.struct_size = UINT32_MAX;
  expect_refusal(rocd_gemm(nullptr, &args, nullptr), "args.struct_size is 4294967295");
  args.struct_size = sizeof(newer);
  expect_refusal(rocd_gemm(nullptr, &args, nullptr), "args sets byte " + own_size);
  newer.newer_field = 0;
  args.present = 2;
  expect_refusal(rocd_gemm(nullptr, &args, nullptr), "args.present is 0x2");
  args.present = 0;
  expect_refusal(rocd_gemm(nullptr, &args, nullptr), "alpha is 1, but args.present lacks");
  args.alpha = 0;
  EXPECT_EQ(rocd_gemm(nullptr, &args, nullptr), ROCD_OK) << rocd_last_error();
}

TEST_F(Validation, TheCppHeaderFollowsNoNullShape) {
  const auto convert = [] { return Tensor(rocd_tensor{.ndim = 2}); };
  EXPECT_THAT(convert, testing::ThrowsMessage<Error>(testing::HasSubstr("rank 2 and no shape")));
}

TEST_F(Validation, NullResultPointers) {
  rocd_device_info info{.struct_size = sizeof(info)};
  expect_refusal(rocd_context_create(nullptr, nullptr), "context is NULL");
  expect_refusal(rocd_device_count(nullptr, nullptr), "count is NULL");
  expect_refusal(rocd_get_device_info(nullptr, 0, nullptr), "info is NULL");
  expect_refusal(rocd_get_device_info(nullptr, -1, &info), "index is -1");
  expect_refusal(rocd_malloc(nullptr, cpu, 1, nullptr), "pointer is NULL");
  expect_refusal(rocd_copy(nullptr, nullptr, cpu, &info, cpu, 4, nullptr), "to is NULL");
  expect_refusal(rocd_describe(nullptr, 0, nullptr), "json is NULL");
  expect_refusal(rocd_synchronize(nullptr, {2, 0}, nullptr), "device.type is 2");
}

}  // namespace
}  // namespace rocd
