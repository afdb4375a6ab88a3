#include "kernels/operations/four_bit_trial.hpp"

#include <cmath>
#include <numeric>

#include "support/text.hpp"

namespace rocd::suite {
namespace {

constexpr float kNestedOffset = 0.7F;

int64_t pieces(int64_t count, int64_t size) { return (count + size - 1) / size; }

int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Expectation exactly(const std::vector<double>& values) {
  return {values, std::vector<double>(values.size(), 0)};
}

/// What the three operations share: `count` values in packed form.
class FourBitTrial : public Trial {
 protected:
  FourBitTrial(const WeightsSpec& spec, int64_t count, uint64_t seed)
      : Trial(seed), w_(spec), count_(count) {
    options_ =
        impl::text("{}, blocks of {}, nested blocks of {}",
                   w_.format == Format::nf4 ? "nf4" : "fp4", w_.blocksize, w_.nested_blocksize);
  }

  [[nodiscard]] int64_t blocks() const { return pieces(count_, w_.blocksize); }

  void add_weights() {
    const auto byte = [&](int64_t) { return static_cast<double>(random_.between(0, 255)); };
    const auto scale = [&](int64_t) { return 0.1 + random_.fraction(); };
    packed_ = input("packed", Type::u8, {pieces(count_, 2)}, w_.layout, byte);
    if (w_.nested_blocksize == 0) {
      absmax_ = input("absmax", Type::f32, {blocks()}, w_.layout, scale);
      return;
    }
    absmax_ = input("absmax", Type::u8, {blocks()}, w_.layout, byte);
    nested_absmax_ = input("nested_absmax", Type::f32, {pieces(blocks(), w_.nested_blocksize)},
                           w_.layout, scale);
    nested_map_ = input("nested_map", Type::f32, {256}, w_.layout,
                        [&](int64_t) { return random_.fraction() - 0.5; });
  }

  [[nodiscard]] Quantized weights() const {
    const bool nested = nested_map_ != nullptr;
    return {w_.format == Format::nf4 ? ROCD_FORMAT_NF4 : ROCD_FORMAT_FP4,
            w_.blocksize,
            tensor_of(packed_),
            tensor_of(absmax_),
            tensor_of(nested_absmax_),
            tensor_of(nested_map_),
            nested ? w_.nested_blocksize : 0,
            nested ? kNestedOffset : 0};
  }

  [[nodiscard]] reference::Quantized reference_weights() const {
    return {w_.format,
            count_,
            w_.blocksize,
            view_of(packed_),
            view_of(absmax_),
            view_of(nested_absmax_),
            view_of(nested_map_),
            w_.nested_blocksize,
            kNestedOffset};
  }

  WeightsSpec w_;
  int64_t count_;
  Operand *packed_{}, *absmax_{}, *nested_absmax_{}, *nested_map_{};
};

class QuantizeTrial : public FourBitTrial {
 public:
  QuantizeTrial(const QuantizeSpec& spec, uint64_t seed)
      : FourBitTrial(spec.weights, product(spec.shape), seed) {
    x_ = input("x", spec.type, spec.shape, spec.layout, [&](int64_t i) {
      return spec.values.empty() ? random_.value() : spec.values.at(i);
    });
    packed_ = output("packed", Type::u8, {pieces(count_, 2)}, w_.layout);
    absmax_ = output("absmax", Type::f32, {blocks()}, w_.layout);
  }

  [[nodiscard]] Operation operation() const override {
    return Quantize4bit{x_->tensor(), weights()};
  }

  void work_out_results() override {
    std::vector<double> packed;
    std::vector<double> absmax;
    const std::vector<double> values = x_->values();
    reference::quantize(
        {values.data(), Type::f64},
        {w_.format, count_, w_.blocksize, packed_->view(1, packed), absmax_->view(1, absmax)});
    absmax_->expected = exactly(absmax);
    packed_->expected = exactly(packed);
    // Any code decodes to 0 in a block whose scale is 0.
    for (int64_t i = 0; i < packed_->count(); ++i) {
      packed_->expected.vendor_bounds.push_back(absmax[2 * i / w_.blocksize] == 0 ? 255 : 0);
    }
  }

 private:
  Operand* x_;
};

class DequantizeTrial : public FourBitTrial {
 public:
  DequantizeTrial(const DequantizeSpec& spec, uint64_t seed)
      : FourBitTrial(spec.weights, product(spec.shape), seed) {
    add_weights();
    out_ = output("out", spec.type, spec.shape, spec.layout);
  }

  [[nodiscard]] Operation operation() const override {
    return Dequantize4bit{weights(), out_->tensor()};
  }

  void work_out_results() override {
    std::vector<double> exact(count_);
    reference::dequantize(reference_weights(), {exact.data(), Type::f64});
    std::vector<double> plain = exact;
    for (double& value : plain) value = rounded(out_->type(), value);
    // Only the built-in kernels promise not to fuse the steps of decoding.
    out_->expected = exactly(plain);
    out_->expected.vendor_bounds = within_earned_bound(plain, plain, {out_->type(), 0, 0}).bounds;
  }

 private:
  Operand* out_;
};

class MatmulTrial : public FourBitTrial {
 public:
  MatmulTrial(const Matmul4bitSpec& spec, uint64_t seed)
      : FourBitTrial(spec.weights, spec.n * spec.k, seed), s_(spec) {
    const auto rows_of = [&](int64_t columns) {
      Shape shape = s_.rows;
      shape.push_back(columns);
      return shape;
    };
    add_weights();
    x_ = input("x", s_.type, rows_of(s_.k), s_.layout);
    if (s_.bias) bias_ = input("bias", s_.type, {s_.n}, s_.layout);
    out_ = output("out", s_.type, rows_of(s_.n), s_.layout);
  }

  [[nodiscard]] Operation operation() const override {
    return Matmul4bit{x_->tensor(), weights(), tensor_of(bias_), out_->tensor()};
  }

  void work_out_results() override {
    const double typical = std::sqrt(static_cast<double>(s_.k)) / 2 + (s_.bias ? 1 : 0);
    out_->expected =
        within_earned_bound(compute(Type::f64), compute(s_.type), {s_.type, s_.k, typical});
  }

 private:
  [[nodiscard]] std::vector<double> compute(Type arithmetic) const {
    const std::vector<double> x = x_->values();
    std::vector<double> out(out_->count());
    reference::matmul_4bit({product(s_.rows),
                            s_.n,
                            s_.k,
                            reference_weights(),
                            {x.data(), Type::f64, {s_.k, 1}},
                            view_of(bias_),
                            {out.data(), Type::f64, {s_.n, 1}}},
                           arithmetic);
    return out;
  }

  Matmul4bitSpec s_;
  Operand *x_{}, *bias_{}, *out_{};
};

}  // namespace

std::unique_ptr<Trial> make_trial(const QuantizeSpec& spec, uint64_t seed) {
  return std::make_unique<QuantizeTrial>(spec, seed);
}

std::unique_ptr<Trial> make_trial(const DequantizeSpec& spec, uint64_t seed) {
  return std::make_unique<DequantizeTrial>(spec, seed);
}

std::unique_ptr<Trial> make_trial(const Matmul4bitSpec& spec, uint64_t seed) {
  return std::make_unique<MatmulTrial>(spec, seed);
}

}  // namespace rocd::suite
