#include "common/arithmetic.hpp"
#include "ops/call_spec.hpp"
#include "ops/four_bit/formats.hpp"
#include "ops/four_bit/known_answers.hpp"
#include "ops/problem_class.hpp"
#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr Field kWeightFields[] = {
    {ROCD_FIELD(rocd_quantized, format), .is_optional = false, .choices = kFormatNames},
    {ROCD_FIELD(rocd_quantized, blocksize), .is_optional = false},
    {ROCD_FIELD(rocd_quantized, packed)},
    {ROCD_FIELD(rocd_quantized, absmax)},
    // The rest are only ever read.
    {ROCD_FIELD(rocd_quantized, nested_absmax), .is_optional = true},
    {ROCD_FIELD(rocd_quantized, nested_map), .is_optional = true},
    {ROCD_FIELD(rocd_quantized, nested_blocksize)},
    {ROCD_FIELD(rocd_quantized, nested_offset)}};
constexpr Struct kWeights = {sizeof(rocd_quantized), kWeightFields};
constexpr Struct kWrittenWeights = {sizeof(rocd_quantized), {kWeightFields, 4}};

constexpr Field kQuantizeFields[] = {
    {ROCD_FIELD(rocd_quantize_4bit_args, x)},
    {ROCD_FIELD(rocd_quantize_4bit_args, out), .role = Field::kOutput, .inside = &kWrittenWeights}};
constexpr Field kDequantizeFields[] = {
    {ROCD_FIELD(rocd_dequantize_4bit_args, weights), .inside = &kWeights},
    {ROCD_FIELD(rocd_dequantize_4bit_args, out), .role = Field::kOutput}};
constexpr Field kMatmulFields[] = {
    {ROCD_FIELD(rocd_matmul_4bit_args, x), .min_rank = 1},
    {ROCD_FIELD(rocd_matmul_4bit_args, weights), .inside = &kWeights},
    {ROCD_FIELD(rocd_matmul_4bit_args, bias), .is_optional = true},
    {ROCD_FIELD(rocd_matmul_4bit_args, out), .role = Field::kOutput}};
constexpr Struct kQuantizeArguments = {sizeof(rocd_quantize_4bit_args), kQuantizeFields};
constexpr Struct kDequantizeArguments = {sizeof(rocd_dequantize_4bit_args), kDequantizeFields};
constexpr Struct kMatmulArguments = {sizeof(rocd_matmul_4bit_args), kMatmulFields};

void add_weights(CallSpec& call, const Shape& shape, bool nested) {
  constexpr int64_t kNestedMapSize = 256;
  const int64_t count = byte_size("weights", kU8, shape);
  const int64_t blocks = ceil_div(count, call.options.size("blocksize"));
  call.add("packed", kU8, {ceil_div(count, 2)});
  call.add("absmax", nested ? kU8 : kF32, {blocks});
  if (!nested) return;
  call.add("nested_absmax", kF32, {ceil_div(blocks, call.options.size("nested_blocksize", 256))});
  call.add("nested_map", kF32, {kNestedMapSize});
}

/// With the usual format and block size, unless others are given.
Shape weights_in_words(NamedValues& given) {
  given.values.insert({{"format", kFormatNames[0]}, {"blocksize", "64"}});
  return {given.size("N"), given.size("K")};
}

void add_weights_in_words(CallSpec& call) {
  const Shape shape = weights_in_words(call.options);
  call.options.derive("shape", shape_text(shape));
  add_weights(call, shape, call.options.flag("nested"));
}

void add_quantize_inputs(CallSpec& call, const DataType& type) {
  call.add("x", type, weights_in_words(call.options));
}

void add_dequantize_inputs(CallSpec& call, const DataType& type) {
  add_weights_in_words(call);
  call.options.derive("dtype", type.name);
}

void add_matmul_inputs(CallSpec& call, const DataType& type) {
  call.add("x", type, {call.options.size("M"), call.options.size("K")});
  add_weights_in_words(call);
  if (call.options.flag("bias")) call.add("bias", type, {call.options.size("N")});
}

void add_quantize_outputs(CallSpec& call) { add_weights(call, call["x"].shape, /*nested=*/false); }

void add_dequantize_output(CallSpec& call) {
  const DataType& type = type_named(lower_case(trim(call.options["dtype"])), "the output");
  call.add("out", type, call.options.matrix_shape("shape"));
}

void add_matmul_output(CallSpec& call) {
  const Shape weights = call.options.matrix_shape("shape");
  Shape shape = call["x"].shape;
  if (shape.back() != weights[1]) {
    reject("tensor 'x' has {} columns, but metadata 'shape' gives K = {}", shape.back(),
           weights[1]);
  }
  shape.back() = weights[0];
  call.add("out", *call["x"].stored.type, shape);
}

void describe_dequantize_output(CallSpec& call) {
  const TensorSpec& out = call["out"];
  const int64_t columns = out.shape.empty() ? 1 : out.shape.back();
  const int64_t rows = byte_size("out", kU8, out.shape) / std::max<int64_t>(columns, 1);
  call.options.values["shape"] = text("{},{}", rows, columns);
  call.options.values["dtype"] = out.stored.type->name;
}

void describe_matmul_output(CallSpec& call) {
  call.options.values["shape"] = text("{},{}", call["out"].shape.back(), call["x"].shape.back());
}

void classify_weights(const rocd_packed_4bit& weights, const rocd_view& values,
                      Classifier& traits) {
  traits.size("block", weights.blocksize);
  traits.choice(codebook_of(weights.format).name, weights.format - 1);
  traits.flag("strided values", has_column_gaps(values));
}

void classify_conversion(const Problem& problem, Classifier& traits) {
  const rocd_convert_4bit_problem& p = problem.as.convert_4bit;
  traits.size("values", p.weights.count);
  classify_weights(p.weights, p.values, traits);
}

void classify_matmul(const Problem& problem, Classifier& traits) {
  const rocd_matmul_4bit_problem& p = problem.as.matmul_4bit;
  traits.size("M", p.m);
  traits.size("N", p.n);
  traits.size("K", p.k);
  classify_weights(p.weights, p.x, traits);
}

std::vector<void**> written_by_conversion(Problem& problem) {
  rocd_convert_4bit_problem& p = problem.as.convert_4bit;
  return {&p.weights.packed.data, &p.weights.absmax.data, &p.values.data};
}

std::vector<void**> written_by_matmul(Problem& problem) {
  return {&problem.as.matmul_4bit.out.data};
}

}  // namespace

constinit const Operation ops::quantize_4bit = {.types = kUsualTypes,
                                                .arguments = kQuantizeArguments,
                                                .add_inputs = add_quantize_inputs,
                                                .add_outputs = add_quantize_outputs,
                                                .classify = classify_conversion,
                                                .written = written_by_conversion,
                                                .known_call = known::four_bit_call,
                                                .kernel_calls = known::four_bit_kernel_calls};

constinit const Operation ops::dequantize_4bit = {.types = kUsualTypes,
                                                  .arguments = kDequantizeArguments,
                                                  .add_inputs = add_dequantize_inputs,
                                                  .add_outputs = add_dequantize_output,
                                                  .classify = classify_conversion,
                                                  .written = written_by_conversion,
                                                  .known_call = known::four_bit_call,
                                                  .kernel_calls = known::four_bit_kernel_calls,
                                                  .describe_outputs = describe_dequantize_output};

constinit const Operation ops::matmul_4bit = {.types = kUsualTypes,
                                              .arguments = kMatmulArguments,
                                              .add_inputs = add_matmul_inputs,
                                              .add_outputs = add_matmul_output,
                                              .classify = classify_matmul,
                                              .written = written_by_matmul,
                                              .known_call = known::four_bit_call,
                                              .kernel_calls = known::four_bit_kernel_calls,
                                              .describe_outputs = describe_matmul_output};

}  // namespace rocd::impl
