#include "system/scenarios/workload.hpp"

#include <cmath>

#include "framework/reference/reference.hpp"

namespace rocd::test {
namespace {

using Bytes = std::vector<unsigned char>;
using reference::Type;

constexpr int64_t kRows = 12, kColumns = 10, kDepth = 64;

Bytes pattern(Type type, int64_t count, int seed) {
  const int64_t size = reference::size_of(type);
  Bytes bytes(count * size);
  for (int64_t i = 0; i < count; ++i) {
    const double wave = std::sin(static_cast<double>(i * i % 101 + seed));
    reference::store(type, &bytes[i * size],
                     type == Type::u8 ? std::floor(128 + 127 * wave) : wave);
  }
  return bytes;
}

reference::View matrix(const void* data, Type type, int64_t columns) {
  return {data, type, {0, 0, columns, 1}};
}

}  // namespace

Workload::Workload(const Context& context, std::string_view kind, rocd_device device)
    : context_(context), device_(device) {
  if (kind == "gemm") {
    make_gemm();
  } else if (kind == "attention") {
    make_attention();
  } else if (kind == "dequantize") {
    make_dequantize();
  } else {
    throw std::invalid_argument("no workload is called " + std::string(kind));
  }
}

Tensor Workload::upload(const Bytes& bytes, rocd_dtype dtype, const Dims& shape) {
  const Buffer& buffer = buffers_.emplace_back(context_, device_, bytes.size());
  buffer.upload(bytes.data());
  return buffer.view(dtype, shape);
}

Tensor Workload::output(rocd_dtype dtype, const Dims& shape, std::size_t count) {
  expected_.resize(count);
  return upload(Bytes(count * dtype.bits / 8, 0xff), dtype, shape);
}

template <class Operation>
void Workload::bind(const Operation& operation) {
  const Context context = context_;
  launch_ = [=](const CallOptions& options) { return context.run(operation, options); };
  prepare_ = [=](const CallOptions& options) { return context.prepare(operation, options); };
  explain_ = [=] { return context.explain(operation); };
  tune_ = [=] { return context.tune(operation, {}, {.seconds = 1e-4}); };
}

void Workload::make_gemm() {
  const Bytes a = pattern(Type::f32, kRows * kDepth, 1);
  const Bytes b = pattern(Type::f32, kDepth * kColumns, 2);
  bind(Gemm{.a = upload(a, f32, {kRows, kDepth}),
            .b = upload(b, f32, {kDepth, kColumns}),
            .out = output(f32, {kRows, kColumns}, kRows * kColumns)});
  reference::gemm({.m = kRows,
                   .n = kColumns,
                   .k = kDepth,
                   .a = matrix(a.data(), Type::f32, kDepth),
                   .b = matrix(b.data(), Type::f32, kColumns),
                   .out = matrix(expected_.data(), Type::f64, kColumns)});
}

void Workload::make_attention() {
  const Bytes q = pattern(Type::f16, kRows * kDepth, 1);
  const Bytes k = pattern(Type::f16, kRows * kDepth, 2);
  const Bytes v = pattern(Type::f16, kRows * kDepth, 3);
  const Dims shape{1, 1, kRows, kDepth};
  bind(Attention{.q = upload(q, f16, shape),
                 .k = upload(k, f16, shape),
                 .v = upload(v, f16, shape),
                 .out = output(f16, shape, kRows * kDepth),
                 .causal = ROCD_CAUSAL_TOP_LEFT});
  reference::attention({.seq_q = kRows,
                        .seq_k = kRows,
                        .dim = kDepth,
                        .dim_v = kDepth,
                        .scale = 1 / std::sqrt(double{kDepth}),
                        .window_right = 0,
                        .q = matrix(q.data(), Type::f16, kDepth),
                        .k = matrix(k.data(), Type::f16, kDepth),
                        .v = matrix(v.data(), Type::f16, kDepth),
                        .out = matrix(expected_.data(), Type::f64, kDepth)});
}

void Workload::make_dequantize() {
  constexpr int64_t kBlock = 128, kCount = 2 * kBlock;
  const Bytes packed = pattern(Type::u8, kCount / 2, 1);
  const Bytes absmax = pattern(Type::f32, kCount / kBlock, 1);
  bind(Dequantize4bit{.weights = {.blocksize = kBlock,
                                  .packed = upload(packed, u8, {kCount / 2}),
                                  .absmax = upload(absmax, f32, {kCount / kBlock})},
                      .out = output(f32, {kCount}, kCount)});
  reference::dequantize({.count = kCount,
                         .blocksize = kBlock,
                         .packed = {packed.data(), Type::u8},
                         .absmax = {absmax.data(), Type::f32}},
                        {expected_.data(), Type::f64});
}

bool Workload::is_right(void* stream) const {
  const Buffer& out = buffers_.back();
  Bytes bytes(out.bytes());
  out.download(bytes.data(), stream);
  out.upload(Bytes(bytes.size(), 0xff).data(), stream);
  const std::size_t size = bytes.size() / expected_.size();
  const Type type = size == 2 ? Type::f16 : Type::f32;
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    const double error = std::abs(reference::load(type, &bytes[i * size]) - expected_[i]);
    if (!(error <= (type == Type::f16 ? 2e-3 : 1e-4))) return false;
  }
  return true;
}

}  // namespace rocd::test
