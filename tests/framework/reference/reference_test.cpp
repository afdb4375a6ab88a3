// The case files' expected values were computed elsewhere, so they vouch for the reference.
#include "framework/reference/reference.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "cases/case_file.hpp"
#include "framework/reference/weights.hpp"

namespace rocd::reference {
namespace {

Type type_of(const impl::TensorSpec& operand) {
  static const std::map<std::string_view, Type> kTypes = {
      {"F64", Type::f64}, {"F32", Type::f32}, {"F16", Type::f16},    {"BF16", Type::bf16},
      {"I32", Type::i32}, {"U8", Type::u8},   {"F8_E4M3", Type::u8}, {"BOOL", Type::boolean}};
  return kTypes.at(operand.stored.type->safetensors);
}

/// Computes a case's outputs, as doubles in the order in which the file stores them.
class Evaluation {
 public:
  Evaluation(const impl::CallSpec& call, Type arithmetic) : call_(call) {
    if (call.op == ROCD_OP_ATTENTION_FORWARD) attention(attention_problem(), arithmetic);
    if (call.op == ROCD_OP_ATTENTION_BACKWARD) {
      Attention problem = attention_problem();
      if (arithmetic == Type::f64) problem.out = problem.lse = {};
      attention_backward(problem, arithmetic);
    }
    if (call.op == ROCD_OP_GEMM) {
      gemm(gemm_problem(), arithmetic == Type::f64 ? arithmetic : type_of(*find("out")));
    }
    if (call.op == ROCD_OP_MATMUL_4BIT) matmul_4bit(matmul_problem(), arithmetic);
    if (call.op == ROCD_OP_QUANTIZE_4BIT) quantize(flat("x"), weights(find("x")->stored.count()));
    if (call.op == ROCD_OP_DEQUANTIZE_4BIT) {
      dequantize(weights(size("out", 0) * size("out", 1)), flat("out"));
    }
    if (call.op == ROCD_OP_DEQUANTIZE || call.op == ROCD_OP_MATMUL_QUANTIZED) use_checkpoint();
  }

  std::map<std::string, std::vector<double>> outputs;

 private:
  template <class Args>
  const Args& args_of(const char* field = "") const {
    return *static_cast<const Args*>(call_.args(field));
  }

  const impl::TensorSpec* find(const std::string& name) const {
    const auto found = std::ranges::find(call_.tensors, name, &impl::TensorSpec::name);
    return found == call_.tensors.end() ? nullptr : &*found;
  }

  /// Counting from the last dimension, with 1 before the first.
  int64_t size(const std::string& name, std::size_t position) const {
    const impl::Shape& shape = find(name)->shape;
    return position < shape.size() ? shape[shape.size() - 1 - position] : 1;
  }

  View flat(const std::string& name) {
    const impl::TensorSpec* operand = find(name);
    if (operand == nullptr) return {};
    const void* input = operand->stored.bytes.data();
    // Weights are decoded from their bytes.
    if (operand->stored.type == &impl::kE4m3 && name != "codes") return {input, Type::e4m3};
    if (!operand->is_output) return {input, type_of(*operand)};
    outputs[name].resize(operand->bytes / operand->stored.type->bytes());
    return {outputs[name].data(), Type::f64};
  }

  View view(const std::string& name, std::size_t rank) {
    View result = flat(name);
    result.stride = {};
    for (std::size_t position = 0; result && position < rank; ++position) {
      if (size(name, position) == 1) continue;
      result.stride[rank - 1 - position] = find(name)->strides.rbegin()[static_cast<int>(position)];
    }
    return result;
  }

  Attention attention_problem() {
    const rocd_attention_args& args =
        args_of<rocd_attention_args>(call_.op == ROCD_OP_ATTENTION_FORWARD ? "" : "forward");
    const auto given = [&](uint32_t bit, auto value) {
      return (args.present & bit) != 0 ? std::optional(value) : std::nullopt;
    };
    return {.batch = find("cu_seqlens_q") ? size("cu_seqlens_q", 0) - 1 : size("q", 3),
            .heads_q = size("q", 2),
            .heads_k = size("k", 2),
            .seq_q = size("q", 1),
            .seq_k = size("k", 1),
            .dim = size("k", 0),
            .dim_v = size("v", 0),
            .scale = given(ROCD_ATTENTION_HAS_SCALE, double{args.scale})
                         .value_or(1 / std::sqrt(static_cast<double>(size("k", 0)))),
            .softcap = args.softcap,
            .window_left = given(ROCD_ATTENTION_HAS_WINDOW_LEFT, args.window_left),
            .window_right = args.causal != ROCD_CAUSAL_NONE
                                ? 0
                                : given(ROCD_ATTENTION_HAS_WINDOW_RIGHT, args.window_right),
            .bottom_right = std::max(args.causal, args.align) == ROCD_CAUSAL_BOTTOM_RIGHT,
            .q = view("q", 4),
            .k = view("k", 4),
            .v = view("v", 4),
            .out = view("out", 4),
            .lse = view("lse", 3),
            .bias = view("bias", 4),
            .cu_seqlens_q = flat("cu_seqlens_q"),
            .cu_seqlens_k = flat("cu_seqlens_k"),
            .seqlens_k = flat("seqlens_k"),
            .sinks = flat("sinks"),
            .block_table = view("block_table", 2),
            .page_size = size("k", 1),
            .dout = view("dout", 4),
            .dq = view("dq", 4),
            .dk = view("dk", 4),
            .dv = view("dv", 4),
            .dsinks = flat("dsinks"),
            .mask = view("mask", 4),
            .alibi_slopes = view("alibi_slopes", 2),
            .k_scale = given(ROCD_ATTENTION_HAS_K_SCALE, args.k_scale).value_or(1),
            .v_scale = given(ROCD_ATTENTION_HAS_V_SCALE, args.v_scale).value_or(1)};
  }

  Gemm gemm_problem() {
    return {{size("out", 3), size("out", 2)},
            size("out", 1),
            size("out", 0),
            size("a", 0),
            args_of<rocd_gemm_args>().present != 0 ? args_of<rocd_gemm_args>().alpha : 1,
            args_of<rocd_gemm_args>().beta,
            view("a", 4),
            view("b", 4),
            view("c", 4),
            view("out", 4)};
  }

  Quantized weights(int64_t count) {
    const rocd_quantized& given =
        args_of<rocd_quantized>(call_.op == ROCD_OP_QUANTIZE_4BIT ? "out" : "weights");
    return {given.format == ROCD_FORMAT_NF4 ? Format::nf4 : Format::fp4,
            count,
            given.blocksize,
            flat("packed"),
            flat("absmax"),
            flat("nested_absmax"),
            flat("nested_map"),
            given.nested_blocksize,
            given.nested_offset};
  }

  Matmul4bit matmul_problem() {
    const int64_t n = size("out", 0);
    const int64_t k = size("x", 0);
    return {size("x", 1), n, k, weights(n * k), view("x", 2), flat("bias"), view("out", 2)};
  }

  /// Exactly, whatever the arithmetic: it is the values that need vouching for.
  void use_checkpoint() {
    const rocd_weights& given = args_of<rocd_weights>("weights");
    const std::string& format = call_.options.values.at("format");
    const int64_t n = given.n, k = given.k, group = given.group_size > 0 ? given.group_size : 32;
    const Checkpoint weights{format,
                             group,
                             std::max<int64_t>(given.group_rows, 1),
                             view("codes", format == "mxfp4" ? 4 : 3),
                             view("scales", 3),
                             view("zeros", 3),
                             view("group_index", 2)};
    const View experts = flat("experts"), bias = flat("bias"), x = flat("x");
    flat("out");
    std::vector<double>& out = outputs["out"];
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      if (!x) {
        out[i] = rounded(type_of(*find("out")), weights.value(0, i / k, i % k));
        continue;
      }
      const auto expert = static_cast<int64_t>(experts ? experts.get(i / n) : 0);
      const int64_t row = i / n / (experts && find("x")->shape.size() == 2 ? size("out", 1) : 1);
      if (expert < 0) continue;
      out[i] = bias ? bias.get(expert * n + i % n) : 0;
      for (int64_t j = 0; j < k; ++j)
        out[i] += x.get(row * k + j) * weights.value(expert, i % n, j);
    }
  }

  const impl::CallSpec& call_;
};

/// The largest error in each output, as a fraction of what `tolerance` allows for that element.
double worst_error(const impl::Case& given, Type arithmetic, double (*tolerance)(double, double)) {
  const impl::CallSpec& call = given.call;
  const Evaluation evaluation(call, arithmetic);
  double worst = 0;
  for (const impl::TensorSpec& operand : call.tensors) {
    for (int64_t i = 0; operand.is_output && i < given.expected.at(operand.name).values.count();
         ++i) {
      const double wanted = given.expected.at(operand.name).values.at(i);
      const double got = evaluation.outputs.at(operand.name)[i];
      if (got == wanted) continue;
      const double error =
          std::abs(got - wanted) / tolerance(wanted, given.expected.at(operand.name).atol);
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
  }
  return worst;
}

TEST(Reference, AgreesWithTheCaseFiles) {
  int checked = 0;
  for (const auto& entry : std::filesystem::directory_iterator(ROCD_CASE_DIR)) {
    SCOPED_TRACE(entry.path().string());
    const std::string file = (std::ostringstream() << std::ifstream(entry.path()).rdbuf()).str();
    const impl::Case given = impl::read_case(file, {ROCD_DEVICE_CPU, 0});
    const impl::CallSpec& call = given.call;
    ++checked;
    // Dequantizing has no arithmetic to choose; its cases hold values rounded to the output's type.
    const auto stated = [](double /*wanted*/, double atol) { return atol; };
    EXPECT_LE(worst_error(given,
                          type_of(*std::ranges::find_if(
                              call.tensors,
                              [](auto& each) { return each.stored.type->fraction_bits > 0; })),
                          stated),
              1);
    if (call.op == ROCD_OP_DEQUANTIZE_4BIT || call.op == ROCD_OP_DEQUANTIZE) continue;
    const auto f32_rounding = [](double wanted, double atol) {
      return std::min(atol, 1e-6 * (1 + std::abs(wanted)));
    };
    EXPECT_LE(worst_error(given, Type::f64, f32_rounding), 1);
  }
  EXPECT_GE(checked, 68);
}

TEST(Reference, EveryHalfPrecisionValueSurvivesALoadAndAStore) {
  for (const Type type : {Type::f16, Type::bf16}) {
    for (int pattern = 0; pattern <= 0xffff; ++pattern) {
      const auto bits = static_cast<uint16_t>(pattern);
      const double value = load(type, &bits);
      uint16_t stored = 0;
      store(type, &stored, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(load(type, &stored)) : stored == bits) << pattern;
    }
  }
}

TEST(Reference, RoundsOnceToNearestEven) {
  EXPECT_EQ(rounded(Type::f16, 2049), 2048);
  EXPECT_EQ(rounded(Type::f16, 2051), 2052);
  EXPECT_EQ(rounded(Type::f16, 2049 + 1e-9), 2050);
  EXPECT_EQ(rounded(Type::f16, 65519), 65504);
  EXPECT_EQ(rounded(Type::f16, 65520), INFINITY);
  EXPECT_EQ(rounded(Type::f16, 0x1p-25), 0);
  EXPECT_EQ(rounded(Type::f16, 0x3p-25), 0x1p-23);
  EXPECT_EQ(rounded(Type::bf16, -257), -256);
  EXPECT_EQ(rounded(Type::bf16, -259), -260);
}

TEST(Reference, AZeroBlockGetsTheCodeForZero) {
  const float zeros[2] = {};
  uint8_t packed = 1;
  float absmax = 1;
  const Quantized out{.count = 2, .packed = {&packed, Type::u8}, .absmax = {&absmax}};
  quantize({zeros}, out);
  EXPECT_EQ(packed, 0x77);
  EXPECT_EQ(absmax, 0);
}

}  // namespace
}  // namespace rocd::reference
