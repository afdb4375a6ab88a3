#include "kernels/operations/weights_trial.hpp"

#include <algorithm>
#include <cmath>

#include "framework/reference/weights.hpp"
#include "support/text.hpp"

namespace rocd::suite {
namespace {

int64_t in_units(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

Expectation to_the_bit(std::vector<double> values) {
  const std::size_t count = values.size();
  return {std::move(values), std::vector<double>(count)};
}

class CheckpointTrial : public Trial {
 protected:
  CheckpointTrial(const CheckpointSpec& spec, uint64_t seed) : Trial(seed), w_(spec) {
    const std::string_view format = w_.format;
    const bool is_gptq = format.starts_with("gptq"), is_packed = format == "pack_quantized";
    const bool has_groups = block_.columns == 0 && format != "dense" && format != "mxfp4";
    if (!has_groups) w_.group_size = format == "mxfp4" ? 32 : 0;
    if (format != "fp8") w_.group_rows = 1;
    if (format == "mxfp4") w_.stored = Type::u8;
    w_.group_index &= is_gptq || is_packed;
    w_.symmetric = is_packed ? w_.symmetric : !is_gptq && format != "awq";
    options_ = impl::text("{} of {} x {} x {}, groups of {} x {}", format, w_.experts, w_.n, w_.k,
                          w_.group_rows, w_.group_size);
  }

  [[nodiscard]] int64_t experts() const { return std::max<int64_t>(w_.experts, 1); }
  [[nodiscard]] int64_t groups() const { return in_units(w_.k, w_.group_size); }

  [[nodiscard]] Shape each(Shape shape) const {
    if (w_.experts > 0) shape.insert(shape.begin(), w_.experts);
    return shape;
  }

  /// The checkpoint's tensors stay among the operands, where no call may change them.
  void add_checkpoint() {
    const std::string_view format = w_.format;
    const int64_t n = w_.n, k = w_.k;
    const auto word = [&](int64_t) {
      return static_cast<double>(random_.between(INT32_MIN, INT32_MAX));
    };
    const auto add = [&](const char* name, Type type, const Shape& shape, const auto& value) {
      return input(name, type, each(shape), w_.layout, value);
    };
    const auto add_bytes = [&](const Shape& shape) {
      return add("codes", Type::u8, shape, [&](int64_t at) { return byte(at); });
    };

    if (block_.columns != 0) {
      codes_ = add_bytes({n, k / block_.columns * block_.bytes});
      return;
    }
    if (format == "dense") {
      codes_ = add("codes", w_.stored, {n, k}, [&](int64_t) { return random_.value(); });
      return;
    }
    const bool by_group = format == "awq" || format.starts_with("gptq");
    if (by_group || format == "pack_quantized") {
      codes_ = add("codes", Type::i32,
                   format == "awq" ? Shape{k, in_units(n, 8)}
                   : by_group      ? Shape{in_units(k, 8), n}
                                   : Shape{n, in_units(k, 8)},
                   word);
    } else {
      codes_ = add_bytes(format == "mxfp4" ? Shape{n, k / 32, 16}
                         : format == "fp8" ? Shape{n, k}
                                           : Shape{n, in_units(k, 2)});
    }
    scales_ = add("scales", w_.stored,
                  by_group ? Shape{groups(), n} : Shape{in_units(n, w_.group_rows), groups()},
                  [&](int64_t) { return scale(); });
    if (!w_.symmetric) {
      zeros_ =
          add("zeros", Type::i32,
              by_group ? Shape{groups(), in_units(n, 8)} : Shape{in_units(n, 8), groups()}, word);
    }
    if (!w_.group_index) return;
    std::vector<int64_t> shuffled(experts() * k);
    for (int64_t i = 0; i < std::ssize(shuffled); ++i) {
      shuffled[i] = i % k / w_.group_size;
      std::swap(shuffled[i], shuffled[random_.between(i - i % k, i)]);
    }
    group_index_ = add("group_index", Type::i32, {k},
                       [&](int64_t i) { return static_cast<double>(shuffled[i]); });
  }

  /// By the built-in CPU kernels, whatever the device under test.
  Bytes import_on_cpu() {
    for (Operand& operand : operands)
      operand.place(const_cast<unsigned char*>(operand.image().data()), cpu);
    const Context context;
    const ImportedWeights imported(context, weights(), {.provider = "builtin-cpu"});
    layout_ = imported.weights().layout;
    const auto* bytes = static_cast<const unsigned char*>(imported.weights().imported.c().data);
    return {bytes, bytes + imported.bytes()};
  }

  void add_weights() {
    add_checkpoint();
    if (!w_.imported) return;
    const Bytes bytes = import_on_cpu();
    imported_ = input("imported", Type::u8, {std::ssize(bytes)}, Layout::dense,
                      [&](int64_t i) { return bytes[i]; });
  }

  [[nodiscard]] Weights weights() const {
    const auto format = static_cast<rocd_weight_format>(
        1 + (std::ranges::find(kWeightFormats, w_.format) - kWeightFormats));
    return {format,
            w_.experts,
            w_.n,
            w_.k,
            w_.group_size,
            w_.group_rows,
            tensor_of(codes_),
            tensor_of(scales_),
            tensor_of(zeros_),
            tensor_of(group_index_),
            tensor_of(imported_),
            layout_};
  }

  /// (expert, row, column), as `type` holds them.
  [[nodiscard]] std::vector<double> decoded(Type type) const {
    const reference::Checkpoint checkpoint{w_.format,
                                           std::max<int64_t>(w_.group_size, 1),
                                           w_.group_rows,
                                           view_of(codes_, w_.format == "mxfp4" ? 4 : 3),
                                           view_of(scales_, 3),
                                           view_of(zeros_, 3),
                                           view_of(group_index_, 2)};
    std::vector<double> values(experts() * w_.n * w_.k);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = rounded(type, checkpoint.value(i / w_.k / w_.n, i / w_.k % w_.n, i % w_.k));
    }
    return values;
  }

  CheckpointSpec w_;
  Operand *codes_{}, *scales_{}, *zeros_{}, *group_index_{}, *imported_{};

 private:
  double byte(int64_t at) {
    int64_t bits = random_.between(0, 255);
    if (w_.any_bits) return static_cast<double>(bits);
    if (w_.format == "fp8" && bits % 128 == 127) --bits;
    if (w_.format == "gguf_mxfp4" && at % block_.bytes == 0) bits = 123 + bits % 4;
    for (const int64_t offset : block_.scale_offsets) {
      // Either sign, and from 2^-12 or 2^-7 to four times that.
      if (at % block_.bytes == offset + 1)
        bits = (bits & 0x87) + (block_.columns == 256 ? 0x0c : 0x20);
    }
    return static_cast<double>(bits);
  }

  double scale() {
    const int usual = w_.format == "fp8" ? -8 : -3;
    if (w_.stored == Type::u8) {
      return static_cast<double>(w_.any_bits ? random_.between(0, 255)
                                             : 127 + usual + random_.between(0, 2));
    }
    if (w_.any_bits && random_.one_in(8))
      return random_.among<double>({0, NAN, INFINITY, 0x1p-24, 0x1p-140});
    return std::ldexp(random_.value(), usual);
  }

  reference::Block block_ = reference::block_of(w_.format);
  int64_t layout_ = 0;
};

class ImportTrial : public CheckpointTrial {
 public:
  ImportTrial(const ImportSpec& spec, uint64_t seed) : CheckpointTrial(spec.weights, seed) {
    add_checkpoint();
    const Bytes bytes = import_on_cpu();
    Operand* out = out_ = output("out", Type::u8, {std::ssize(bytes)}, Layout::dense);
    out->expected = to_the_bit({bytes.begin(), bytes.end()});
  }

  [[nodiscard]] Operation operation() const override {
    return ImportWeights{weights(), out_->tensor()};
  }
  void work_out_results() override {}

 private:
  Operand* out_;
};

class DecodeTrial : public CheckpointTrial {
 public:
  DecodeTrial(const DecodeSpec& spec, uint64_t seed)
      : CheckpointTrial(spec.weights, seed), first_row_(spec.first_row) {
    add_weights();
    out_ = output("out", spec.type, spec.rows > 0 ? Shape{spec.rows, w_.k} : each({w_.n, w_.k}),
                  spec.layout);
  }

  [[nodiscard]] Operation operation() const override {
    return Dequantize{weights(), out_->tensor(), first_row_};
  }

  void work_out_results() override {
    const std::vector<double> all = decoded(out_->type());
    const auto first = all.begin() + first_row_ * w_.k;
    out_->expected = to_the_bit({first, first + out_->count()});
  }

 private:
  int64_t first_row_;
  Operand* out_;
};

class ProductTrial : public CheckpointTrial {
 public:
  ProductTrial(const ProductSpec& spec, uint64_t seed)
      : CheckpointTrial(spec.weights, seed), s_(spec) {
    add_weights();
    if (w_.experts == 0) s_.picks = 1;
    s_.x_for_each_pick &= w_.experts > 0;
    if (!s_.x) s_.x = [this](int64_t) { return random_.value(); };
    if (!s_.expert)
      s_.expert = [this](int64_t) {
        return random_.one_in(9) ? -1 : random_.between(0, w_.experts - 1);
      };
    const Shape by_pick = {s_.m, s_.picks, w_.k};
    x_ = input("x", s_.type, s_.x_for_each_pick ? by_pick : Shape{s_.m, w_.k}, s_.layout, s_.x);
    if (s_.bias) bias_ = input("bias", s_.type, each({w_.n}), s_.layout);
    if (w_.experts > 0)
      experts_ = input("experts", Type::i32, {s_.m, s_.picks}, s_.layout, s_.expert);
    out_ = output("out", s_.type, experts_ ? Shape{s_.m, s_.picks, w_.n} : Shape{s_.m, w_.n},
                  s_.layout);
  }

  [[nodiscard]] Operation operation() const override {
    return MatmulQuantized{x_->tensor(), weights(), tensor_of(bias_), tensor_of(experts_),
                           out_->tensor()};
  }

  void work_out_results() override {
    const double typical = std::sqrt(static_cast<double>(w_.k)) / 4 + (s_.bias ? 1 : 0);
    out_->expected =
        within_earned_bound(compute(Type::f64), compute(s_.type), {s_.type, w_.k, typical});
  }

 private:
  [[nodiscard]] std::vector<double> compute(Type arithmetic) const {
    const std::vector<double> weights = decoded(arithmetic), x = x_->values();
    const std::vector<double> picked = experts_ ? experts_->values() : std::vector<double>(s_.m);
    const std::vector<double> bias =
        bias_ ? bias_->values() : std::vector<double>(experts() * w_.n);
    std::vector<double> out(out_->count());
    for (int64_t pair = 0; pair < std::ssize(picked); ++pair) {
      const auto expert = static_cast<int64_t>(picked[pair]);
      if (expert < 0) continue;
      const int64_t row = s_.x_for_each_pick ? pair : pair / s_.picks;
      reference::gemm({.m = 1,
                       .n = w_.n,
                       .k = w_.k,
                       .beta = 1,
                       .a = {x.data() + row * w_.k, Type::f64, {0, 0, 0, 1}},
                       .b = {weights.data() + expert * w_.n * w_.k, Type::f64, {0, 0, 1, w_.k}},
                       .c = {bias.data() + expert * w_.n, Type::f64, {0, 0, 0, 1}},
                       .out = {out.data() + pair * w_.n, Type::f64, {0, 0, 0, 1}}},
                      arithmetic);
    }
    return out;
  }

  ProductSpec s_;
  Operand *x_{}, *bias_{}, *experts_{}, *out_{};
};

class EncodeTrial : public CheckpointTrial {
 public:
  EncodeTrial(const EncodeSpec& spec, uint64_t seed) : CheckpointTrial(spec.weights, seed) {
    const int64_t n = w_.n, k = w_.k;
    x_ = spec.x ? input("x", spec.type, each({n, k}), spec.layout, spec.x)
                : input("x", spec.type, each({n, k}), spec.layout);
    codes_ = is_mxfp4() ? output("codes", Type::u8, each({n, k / 32, 16}), w_.layout)
                        : output("codes", Type::i32, each({n, in_units(k, 8)}), w_.layout);
    scales_ = output("scales", w_.stored, each({n, groups()}), w_.layout);
    if (!w_.symmetric)
      zeros_ = output("zeros", Type::i32, each({in_units(n, 8), groups()}), w_.layout);
  }

  [[nodiscard]] Operation operation() const override { return Quantize{x_->tensor(), weights()}; }

  void work_out_results() override {
    const std::vector<double> x = x_->values();
    const int64_t per_element = is_mxfp4() ? 2 : 8, row_elements = in_units(w_.k, per_element);
    std::vector<uint32_t> codes(codes_->count()), zeros(experts() * in_units(w_.n, 8) * groups());
    std::vector<double> scales;
    for (int64_t row = 0; row < experts() * w_.n; ++row) {
      for (int64_t k = 0, index = 0; k < w_.k; ++index) {
        const auto first = x.begin() + row * w_.k + k;
        const std::vector<float> values(first, first + std::min(w_.group_size, w_.k - k));
        const reference::Group group =
            is_mxfp4() ? reference::quantize_mxfp4(values)
                       : reference::quantize_int4(values, w_.stored, w_.symmetric);
        scales.push_back(group.scale);
        zeros[(row / w_.n * in_units(w_.n, 8) + row % w_.n / 8) * groups() + index] |=
            static_cast<uint32_t>(group.zero_point) << row % w_.n % 8 * 4;
        for (const uint32_t code : group.codes) {
          codes[row * row_elements + k / per_element] |= code << k % per_element * 4;
          ++k;
        }
      }
    }
    const auto as_signed = [](const std::vector<uint32_t>& words) {
      const std::vector<int32_t> integers(words.begin(), words.end());
      return to_the_bit({integers.begin(), integers.end()});
    };
    codes_->expected = as_signed(codes);
    scales_->expected = to_the_bit(scales);
    if (zeros_ != nullptr) zeros_->expected = as_signed(zeros);
  }

 private:
  [[nodiscard]] bool is_mxfp4() const { return w_.format == "mxfp4"; }

  Operand* x_;
};

}  // namespace

std::unique_ptr<Trial> make_trial(const ImportSpec& spec, uint64_t seed) {
  return std::make_unique<ImportTrial>(spec, seed);
}

std::unique_ptr<Trial> make_trial(const DecodeSpec& spec, uint64_t seed) {
  return std::make_unique<DecodeTrial>(spec, seed);
}

std::unique_ptr<Trial> make_trial(const ProductSpec& spec, uint64_t seed) {
  return std::make_unique<ProductTrial>(spec, seed);
}

std::unique_ptr<Trial> make_trial(const EncodeSpec& spec, uint64_t seed) {
  return std::make_unique<EncodeTrial>(spec, seed);
}

}  // namespace rocd::suite
