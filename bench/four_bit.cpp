#include <cmath>

#include "common/codebooks.hpp"
#include "operation.hpp"

namespace rocd::bench {
namespace {

constexpr int64_t kBlocksize = 64;

// ggml has no NF4. It gets the same codes and scales as IQ4_NL, which has as many bits a weight,
// and where a code means this many 128ths.
constexpr int kIq4NlValues[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};

int64_t side_on(const Target& target) { return target.small ? 128 : 4096; }

// Some square NF4 matrices, one after another.
struct Matrices {
  Matrices(const Target& target, int64_t matrices)
      : side(side_on(target)),
        count(matrices),
        packed(target, kU8, {count, side, side / 2}),
        absmax(target, kF32, {count, side, side / kBlocksize}) {}

  double bytes_each() const {
    return static_cast<double>(packed.bytes() + absmax.bytes()) / static_cast<double>(count);
  }
  Quantized matrix(int64_t index) const {
    const int64_t values = side * side;
    return {ROCD_FORMAT_NF4, kBlocksize, packed.part(index * values / 2, {values / 2}),
            absmax.part(index * values / kBlocksize, {values / kBlocksize})};
  }

  int code(int64_t index) const {
    const uint8_t pair = packed.host<uint8_t>()[index / 2];
    return index % 2 == 0 ? pair >> 4 : pair & 15;
  }
  double scale(int64_t index) const { return absmax[index / kBlocksize]; }
  double value(int64_t index) const {
    return impl::codebook_of(ROCD_FORMAT_NF4).values[code(index)] * scale(index);
  }

  int64_t side, count;
  Array packed, absmax;
};

class Conversion : public Operation {
 protected:
  explicit Conversion(const Target& target)
      : Operation(target),
        weights_(target, 1),
        values_(target, kBf16, {weights_.side, weights_.side}) {
    bytes = weights_.bytes_each() + static_cast<double>(values_.bytes());
  }

  Matrices weights_;
  Array values_;
};

class Quantize : public Conversion {
 public:
  explicit Quantize(const Target& target) : Conversion(target) {
    define({"quantize", {&values_}, {&weights_.packed, &weights_.absmax}},
           [this](int64_t) { return Quantize4bit{values_.tensor(), weights_.matrix(0)}; });
  }

  void check(std::string_view /*author*/) const override {
    for (const int64_t index : spots(values_.size())) {
      double absmax = 0;
      for (int64_t i = 0; i < kBlocksize; ++i)
        absmax = std::max(absmax, std::abs(values_[index - index % kBlocksize + i]));
      double nearest = absmax;
      for (const float code : impl::codebook_of(ROCD_FORMAT_NF4).values)
        nearest = std::min(nearest, std::abs(code * absmax - values_[index]));
      if (weights_.scale(index) != absmax ||
          std::abs(weights_.value(index) - values_[index]) > nearest + 1e-6) {
        throw std::runtime_error("wrong result: element " + std::to_string(index) +
                                 " lacks its block's scale or its nearest code");
      }
    }
  }
};

class Dequantize : public Conversion {
 public:
  explicit Dequantize(const Target& target) : Conversion(target) {
    define({"dequantize", {&weights_.packed, &weights_.absmax}, {&values_}},
           [this](int64_t) { return Dequantize4bit{weights_.matrix(0), values_.tensor()}; });
  }

  void check(std::string_view /*author*/) const override {
    for (const int64_t index : spots(values_.size())) {
      Expected expected;
      expected.add(weights_.value(index));
      expected.compare(values_, index);
    }
  }
};

// Each call takes the next of the matrices.
class Matmul : public Operation {
 public:
  Matmul(const Target& target, int64_t rows, int64_t matrices)
      : Operation(target),
        weights_(target, matrices),
        x_(target, kBf16, {rows, weights_.side}),
        out_(target, kBf16, x_.shape()) {
    define({"matmul", {&x_, &weights_.packed, &weights_.absmax}, {&out_}}, [this](int64_t call) {
      return Matmul4bit{.x = x_.tensor(),
                        .weights = weights_.matrix(call % weights_.count),
                        .out = out_.tensor()};
    });
    flops = static_cast<double>(2 * x_.size() * weights_.side);
    bytes = weights_.bytes_each();
  }

  void check(std::string_view author) const override {
    const bool is_ggml = author.starts_with("ggml");
    for (const int64_t index : spots(out_.size())) {
      const int64_t column = index % weights_.side;
      Expected expected;
      for (int64_t k = 0; k < weights_.side; ++k) {
        const int64_t at = column * weights_.side + k;
        const double weight = is_ggml ? kIq4NlValues[weights_.code(at)] * weights_.scale(at) / 128
                                      : weights_.value(at);
        expected.add(x_[index - column + k] * weight);
      }
      expected.compare(out_, index, is_ggml ? 2 : 1);  // ggml rounds x to 8 bits.
    }
  }

 private:
  Matrices weights_;
  Array x_, out_;
};

}  // namespace

void add_four_bit(Cases& cases, const Target& target) {
  const auto add_conversion = [&](const char* name, auto make) {
    cases.push_back({.name = name,
                     .make = make,
                     .metric = Metric::kBytes,
                     .rivals = {{"bitsandbytes", 1}, {"limit/copy", 0.5}}});
  };
  add_conversion("nf4/quantize", [&] { return std::make_unique<Quantize>(target); });
  add_conversion("nf4/dequantize", [&] { return std::make_unique<Dequantize>(target); });

  const auto matmul = [&](int64_t rows, int64_t matrices) {
    return [&target, rows, matrices] { return std::make_unique<Matmul>(target, rows, matrices); };
  };
  const int64_t bytes_each = side_on(target) * side_on(target) / 2;
  cases.push_back({.name = "nf4/matmul/1",
                   .make = matmul(1, 1),
                   .metric = Metric::kBytes,
                   .rivals = {{"bitsandbytes|ggml|ggml unrepacked", 1}},
                   .quick = true});
  cases.push_back({.name = "nf4/matmul/uncached",
                   .make = matmul(1, uncached_bytes(target) / bytes_each),
                   .metric = Metric::kBytes,
                   .rivals = {{"limit/read", 0.85}, {"ggml", 1}},
                   .limit = "limit/read"});
  for (const int64_t rows : {6, 8, 16, 32, 300}) {
    cases.push_back({.name = text("nf4/matmul/{}", rows),
                     .make = matmul(target.small ? std::min<int64_t>(rows, 32) : rows, 1),
                     .rivals = {{"bitsandbytes", 1.1}},
                     .limit = "limit/fma/bf16"});
  }
  cases.push_back({.name = "nf4/matmul/512",
                   .make = matmul(target.small ? 32 : 512, 1),
                   .rivals = {{"gemm/512rows/bf16", 0.85}},
                   .limit = "limit/fma/bf16"});
}

}  // namespace rocd::bench
