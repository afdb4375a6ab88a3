#include "sample.hpp"

#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace rocd::test {
namespace {

using reference::Type;

// The inputs are three arrays of the sample's type, then 4-bit codes, then their scales.
constexpr int64_t kArrayBytes = 1024;
enum Array { kFirst, kSecond, kThird, kPacked, kScales, kArrays };

constexpr int64_t kDepth = 5, kColumns = 4;  // Of a GEMM.
constexpr int64_t kHeadSize = 16;
constexpr int64_t kBlock = 128;

const char* array(const void* inputs, Array which) {
  return static_cast<const char*>(inputs) + which * kArrayBytes;
}

}  // namespace

Sample::Sample(std::string_view kind, int seed)
    : kind_(kind),
      type_(kind == "gemm_f16" || kind == "attention" ? Type::f16 : Type::f32),
      rows_(2 + seed % 3),
      inputs_(kArrays * kArrayBytes) {
  require(std::ranges::count(kKinds, kind) == 1, "there is no such kind of sample");
  for (int64_t at = 0, i = 0; at < std::ssize(inputs_); ++i) {
    const int64_t which = at / kArrayBytes;
    const Type type = which == kPacked ? Type::u8 : which == kScales ? Type::f32 : type_;
    const double wave = std::sin(static_cast<double>(i * i % 101 + seed));
    reference::store(type, &inputs_[at], type == Type::u8 ? std::floor(128 + 127 * wave) : wave);
    at += reference::size_of(type);
  }
  compute_expected();
}

void Sample::compute_expected() {
  const auto in = [&](Array which, int64_t columns) {
    return reference::View{array(inputs_.data(), which), type_, {0, 0, columns, 1}};
  };
  const auto out = [&](int64_t count, std::array<int64_t, 4> strides) {
    expected_.resize(count);
    return reference::View{expected_.data(), Type::f64, strides};
  };
  const auto weights = [&](int64_t count) {
    return reference::Quantized{.count = count,
                                .blocksize = kBlock,
                                .packed = {array(inputs_.data(), kPacked), Type::u8},
                                .absmax = {array(inputs_.data(), kScales), Type::f32}};
  };
  if (kind_ == "attention") {
    reference::attention({.seq_q = rows_,
                          .seq_k = rows_,
                          .dim = kHeadSize,
                          .dim_v = kHeadSize,
                          .scale = 1 / std::sqrt(double{kHeadSize}),
                          .q = in(kFirst, kHeadSize),
                          .k = in(kSecond, kHeadSize),
                          .v = in(kThird, kHeadSize),
                          .out = out(rows_ * kHeadSize, {0, 0, kHeadSize, 1})});
  } else if (kind_ == "dequantize") {
    reference::dequantize(weights(8 * rows_), out(8 * rows_, {1}));
  } else if (kind_ == "matmul_4bit") {
    reference::matmul_4bit({.m = 1,
                            .n = kColumns,
                            .k = kBlock,
                            .weights = weights(kColumns * kBlock),
                            .x = {array(inputs_.data(), kFirst), type_, {kBlock, 1}},
                            .out = out(kColumns, {kColumns, 1})});
  } else {
    reference::gemm({.m = rows_,
                     .n = kColumns,
                     .k = kDepth,
                     .a = in(kFirst, kDepth),
                     .b = in(kSecond, kColumns),
                     .out = out(rows_ * kColumns, {0, 0, kColumns, 1})});
  }
}

Operation Sample::operation(rocd_device device, const void* inputs, void* out) const {
  const rocd_dtype dtype = type_ == Type::f16 ? f16 : f32;
  const auto in = [&](Array which, const Dims& shape) {
    return Tensor(array(inputs, which), dtype, shape, device);
  };
  const auto result = [&](const Dims& shape) { return Tensor(out, dtype, shape, device); };
  const auto weights = [&](int64_t count) {
    return Quantized{
        .blocksize = kBlock,
        .packed = {array(inputs, kPacked), u8, {count / 2}, device},
        .absmax = {array(inputs, kScales), f32, {(count + kBlock - 1) / kBlock}, device}};
  };
  if (kind_ == "attention") {
    const Dims shape{1, 1, rows_, kHeadSize};
    return Attention{in(kFirst, shape), in(kSecond, shape), in(kThird, shape), result(shape)};
  }
  if (kind_ == "dequantize") return Dequantize4bit{weights(8 * rows_), result({8 * rows_})};
  if (kind_ == "matmul_4bit") {
    return Matmul4bit{.x = in(kFirst, {1, kBlock}),
                      .weights = weights(kColumns * kBlock),
                      .out = result({1, kColumns})};
  }
  return Gemm{.a = in(kFirst, {rows_, kDepth}),
              .b = in(kSecond, {kDepth, kColumns}),
              .out = result({rows_, kColumns})};
}

bool Sample::is_right(const void* out) const {
  const double tolerance = type_ == Type::f16 ? 4e-3 : 1e-4;
  const auto* element = static_cast<const char*>(out);
  for (const double expected : expected_) {
    if (!(std::abs(reference::load(type_, element) - expected) <= tolerance)) return false;
    element += reference::size_of(type_);
  }
  return true;
}

const char* run(const Context& context, const Operation& operation, const CallOptions& options) {
  return std::visit([&](const auto& call) { return context.run(call, options); }, operation);
}

void require(bool condition, std::string_view message) {
  if (condition) return;
  std::fprintf(stderr, "%.*s\n", static_cast<int>(message.size()), message.data());
  std::_Exit(1);
}

}  // namespace rocd::test
