#include "ops/call_spec.hpp"
#include "ops/problem_class.hpp"
#include "ops/weights/geometry.hpp"
#include "ops/weights/known_answers.hpp"
#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr Field kCheckpointFields[] = {
    {ROCD_FIELD(rocd_weights, format), .is_optional = false, .choices = kWeightFormatNames},
    {ROCD_FIELD(rocd_weights, expert_count), .in_cases = Field::kDerived},
    {ROCD_FIELD(rocd_weights, n), .in_cases = Field::kDerived},
    {ROCD_FIELD(rocd_weights, k), .in_cases = Field::kDerived},
    {ROCD_FIELD(rocd_weights, group_size)},
    {ROCD_FIELD(rocd_weights, group_rows), .in_cases = Field::kDerived},
    {ROCD_FIELD(rocd_weights, codes), .is_optional = true},
    {ROCD_FIELD(rocd_weights, scales), .is_optional = true},
    {ROCD_FIELD(rocd_weights, zeros), .is_optional = true},
    // The rest are only ever read.
    {ROCD_FIELD(rocd_weights, group_index), .is_optional = true, .is_index = true},
    {ROCD_FIELD(rocd_weights, imported), .is_optional = true},
    {ROCD_FIELD(rocd_weights, layout)}};
constexpr Struct kCheckpoint = {sizeof(rocd_weights), kCheckpointFields};
constexpr Struct kWrittenCheckpoint = {sizeof(rocd_weights), {kCheckpointFields, 9}};

constexpr Field kImportFields[] = {
    {ROCD_FIELD(rocd_import_weights_args, weights), .inside = &kCheckpoint},
    {ROCD_FIELD(rocd_import_weights_args, out), .role = Field::kOutput}};
constexpr Field kDecodeFields[] = {
    {ROCD_FIELD(rocd_dequantize_args, weights), .inside = &kCheckpoint},
    {ROCD_FIELD(rocd_dequantize_args, out), .role = Field::kOutput},
    {ROCD_FIELD(rocd_dequantize_args, first_row)}};
constexpr Field kProductFields[] = {
    {ROCD_FIELD(rocd_matmul_quantized_args, x), .min_rank = 1},
    {ROCD_FIELD(rocd_matmul_quantized_args, weights), .inside = &kCheckpoint},
    {ROCD_FIELD(rocd_matmul_quantized_args, bias), .is_optional = true},
    {ROCD_FIELD(rocd_matmul_quantized_args, experts), .is_optional = true, .min_rank = 2,
     .max_rank = 2, .is_index = true},
    {ROCD_FIELD(rocd_matmul_quantized_args, out), .role = Field::kOutput}};
constexpr Field kEncodeFields[] = {
    {ROCD_FIELD(rocd_quantize_args, x), .min_rank = 2, .max_rank = 3},
    {ROCD_FIELD_NAMED(rocd_quantize_args, out, "weights"), .role = Field::kOutput,
     .inside = &kWrittenCheckpoint}};
constexpr Struct kImportArguments = {sizeof(rocd_import_weights_args), kImportFields};
constexpr Struct kDecodeArguments = {sizeof(rocd_dequantize_args), kDecodeFields};
constexpr Struct kProductArguments = {sizeof(rocd_matmul_quantized_args), kProductFields};
constexpr Struct kEncodeArguments = {sizeof(rocd_quantize_args), kEncodeFields};

const rocd_weights& given_weights(const CallSpec& call) {
  return *static_cast<const rocd_weights*>(call.args("weights"));
}

void set_option(CallSpec& call, const char* name, int64_t value) {
  call.options.values[name] = text("{}", value);
  call.read_option(name);
}

/// A file gives the sizes as `shape`, and those of FP8's blocks as `scale_block`.
void read_sizes(CallSpec& call, const Shape& shape) {
  for (const char* name : {"expert_count", "n", "k", "group_rows"}) call.options.derive(name, "0");
  set_option(call, "expert_count", shape.size() == 3 ? shape[0] : 0);
  set_option(call, "n", shape.rbegin()[1]);
  set_option(call, "k", shape.back());
  call.read_option("group_rows");
  if (given_weights(call).format != ROCD_WEIGHTS_FP8 || !call.options.has("scale_block")) return;
  const Shape block = call.options.matrix_shape("scale_block");
  call.options.derive("group_size", "0");
  set_option(call, "group_rows", block[0]);
  set_option(call, "group_size", block[1]);
}

/// A problem in words has had them read already.
Shape read_shape(CallSpec& call) {
  Shape shape = call.options.matrix_shape("shape", /*may_have_experts=*/true);
  if (given_weights(call).n == 0) read_sizes(call, shape);
  return shape;
}

Shape with_experts(const CallSpec& call, Shape shape) {
  if (const int64_t count = given_weights(call).expert_count) shape.insert(shape.begin(), count);
  return shape;
}

void describe_sizes(CallSpec& call) {
  const rocd_weights& given = given_weights(call);
  NamedValues::Values& values = call.options.values;
  values["shape"] = shape_text(with_experts(call, {given.n, given.k}));
  if (given.format != ROCD_WEIGHTS_FP8) return;
  const rocd_weight_matrix weights = read_geometry(given);
  values.erase("group_size");
  values["scale_block"] = text("{},{}", weights.group_rows, weights.group_size);
}

/// `type` is that of dense codes, and of scales that may have any.
void add_checkpoint(CallSpec& call, const DataType& type, bool has_zeros) {
  const rocd_weight_matrix weights = read_geometry(given_weights(call));
  const CheckpointShapes shapes = checkpoint_shapes(weights);
  const auto add = [&](const char* name, const DataType& of, const StoredShape& shape) {
    if (shape.rank == 0) return;
    call.add(name, of, with_experts(call, {shape.sizes, shape.sizes + shape.rank}));
  };
  add("codes", shapes.codes_type != nullptr ? *shapes.codes_type : type, shapes.codes);
  add("scales", weights.format == ROCD_WEIGHTS_MXFP4 ? kU8 : type, shapes.scales);
  if (has_zeros || shapes.needs_zeros) add("zeros", kI32, shapes.zeros);
}

/// With the usual group size, unless another is given.
Shape sizes_in_words(CallSpec& call) {
  NamedValues& given = call.options;
  call.read_option("format");
  const WeightFormat& format = weight_format(given_weights(call).format);
  if (format.group == 0 && format.codes != CodeKind::kDense && !given.has("scale_block")) {
    given.values.emplace("group_size", format.codes == CodeKind::kFloatTable ? "64" : "128");
  }
  if (given.has("group_size")) call.read_option("group_size");
  Shape shape = {given.size("N"), given.size("K")};
  if (given.has("E")) shape.insert(shape.begin(), given.size("E"));
  return shape;
}

/// Imported, as a program's would be, unless `checkpoint` is among the words.
void add_weights_in_words(CallSpec& call, const DataType& type) {
  call.options.derive("shape", shape_text(sizes_in_words(call)));
  read_shape(call);
  rocd_weight_matrix weights = read_geometry(given_weights(call));
  if (call.op == ROCD_OP_IMPORT_WEIGHTS || call.options.flag("checkpoint") ||
      weights.format == ROCD_WEIGHTS_DENSE) {
    return add_checkpoint(call, type, /*has_zeros=*/false);
  }
  if (weight_format(weights.format).block == 0) {
    weights.stored_type =
        weights.format == ROCD_WEIGHTS_MXFP4 ? int32_t{ROCD_TYPE_E8M0} : int32_t{ROCD_TYPE_F16};
  }
  weights.has_zeros = checkpoint_shapes(weights).needs_zeros ? 1 : 0;
  set_option(call, "layout", layout_number(weights));
  call.add("imported", kU8, {tile_layout(weights).bytes});
}

void add_decode_inputs(CallSpec& call, const DataType& type) {
  add_weights_in_words(call, type);
  call.options.derive("dtype", type.name);
}

void add_product_inputs(CallSpec& call, const DataType& type) {
  NamedValues& given = call.options;
  add_weights_in_words(call, type);
  call.add("x", type, {given.size("M"), given.size("K")});
  if (given.has("E")) call.add("experts", kI32, {given.size("M"), given.size("T", 1)});
  if (given.flag("bias")) call.add("bias", type, with_experts(call, {given.size("N")}));
}

void add_encode_input(CallSpec& call, const DataType& type) {
  call.add("x", type, sizes_in_words(call));
}

void add_import_output(CallSpec& call) {
  read_shape(call);
  const Call sized(call.op, call.args(), Purpose::kSize);
  call.add("out", kU8, {tile_layout(weights_of(sized.problem)).bytes});
}

void add_decode_output(CallSpec& call) {
  Shape shape = read_shape(call);
  if (call.options.has("rows")) shape = {call.options.size("rows"), shape.back()};
  call.add("out", type_named(lower_case(trim(call.options["dtype"])), "the output"), shape);
}

void add_product_output(CallSpec& call) {
  const int64_t n = read_shape(call).rbegin()[1];
  const TensorSpec* experts = call.find("experts");
  Shape shape = call["x"].shape;
  if (experts != nullptr) shape = {experts->shape[0], experts->shape[1], 0};
  shape.back() = n;
  call.add("out", *call["x"].stored.type, shape);
}

void add_encode_outputs(CallSpec& call) {
  read_sizes(call, call["x"].shape);
  add_checkpoint(call, *call["x"].stored.type, !call.options.flag("symmetric"));
}

void describe_decode_output(CallSpec& call) {
  describe_sizes(call);
  const TensorSpec& out = call["out"];
  call.options.values["dtype"] = out.stored.type->name;
  const rocd_weights& given = given_weights(call);
  if (out.shape != with_experts(call, {given.n, given.k})) {
    call.options.values["rows"] = text("{}", out.shape.rbegin()[1]);
  }
}

void describe_encode_outputs(CallSpec& call) {
  if (call.find("zeros") == nullptr) call.options.values["symmetric"] = "true";
}

/// The library cannot see the experts on a GPU.
void check_picked_experts(CallSpec& call) {
  const TensorSpec* experts = call.find("experts");
  if (experts == nullptr) return;
  Call planned(call.op, call.args(), Purpose::kPlan);
  rocd_matmul_quantized_problem& problem = planned.problem.as.matmul_quantized;
  problem.experts.data = const_cast<char*>(experts->stored.bytes.data());
  check_experts(problem);
}

int64_t invent_weight(CallSpec& call, const TensorSpec& tensor, int64_t at) {
  const rocd_weights& given = given_weights(call);
  const auto draw = static_cast<int64_t>(static_cast<uint64_t>(at) * 0x9e3779b97f4a7c15 >> 33);
  if (tensor.name == "experts") return draw % given.expert_count;
  if (tensor.name == "group_index") return at % given.k / read_geometry(given).group_size;
  // Imported weights may end with an order of their columns, which gets the reverse one.
  const int64_t from_end = tensor.bytes - 1 - at;
  if (tensor.name == "imported" && tells_group_index(given.layout) &&
      from_end / 4 < std::max<int64_t>(given.expert_count, 1) * given.k) {
    return from_end / 4 % given.k >> at % 4 * 8 & 0xff;
  }
  // As part of a scale of any type, such a byte leaves it finite and normal.
  return tensor.stored.type == &kI32 ? draw : 0x28 + draw % 8;
}

void classify_weight_matrix(const Problem& problem, Classifier& traits) {
  const rocd_weight_matrix& weights = weights_of(problem);
  if ((problem.features & ROCD_FEATURE_EXPERTS) != 0) traits.size("E", weights.experts);
  traits.size("N", weights.n);
  traits.size("K", weights.k);
  const WeightFormat& format = weight_format(weights.format);
  if (format.group == 0 && format.codes != CodeKind::kDense)
    traits.size("group", weights.group_size);
  traits.choice(format.name, weights.format - 1);
}

void classify_product(const Problem& problem, Classifier& traits) {
  const rocd_matmul_quantized_problem& p = problem.as.matmul_quantized;
  traits.size("M", p.m);
  if ((problem.features & ROCD_FEATURE_EXPERTS) != 0) traits.size("T", p.picks);
  classify_weight_matrix(problem, traits);
  traits.flag("strided values", has_column_gaps(p.x));
}

std::vector<void**> written_by_import(Problem& problem) { return {&problem.as.import_weights.out}; }

std::vector<void**> written_by_weight_conversion(Problem& problem) {
  rocd_convert_weights_problem& p = problem.as.convert_weights;
  return {&p.values.data, &p.weights.codes.data, &p.weights.scales.data, &p.weights.zeros.data};
}

std::vector<void**> written_by_product(Problem& problem) {
  return {&problem.as.matmul_quantized.out.data};
}

}  // namespace

constinit const Operation ops::import_weights = {.types = ROCD_BIT(ROCD_TYPE_F32),
                                                 .arguments = kImportArguments,
                                                 .add_inputs = add_weights_in_words,
                                                 .add_outputs = add_import_output,
                                                 .classify = classify_weight_matrix,
                                                 .written = written_by_import,
                                                 .known_call = known::weights_call,
                                                 .kernel_calls = known::weights_kernel_calls,
                                                 .describe_outputs = describe_sizes,
                                                 .invent_index = invent_weight};

constinit const Operation ops::dequantize = {.types = kUsualTypes,
                                             .arguments = kDecodeArguments,
                                             .add_inputs = add_decode_inputs,
                                             .add_outputs = add_decode_output,
                                             .classify = classify_weight_matrix,
                                             .written = written_by_weight_conversion,
                                             .known_call = known::weights_call,
                                             .kernel_calls = known::weights_kernel_calls,
                                             .describe_outputs = describe_decode_output,
                                             .invent_index = invent_weight};

constinit const Operation ops::matmul_quantized = {.types = kUsualTypes,
                                                   .arguments = kProductArguments,
                                                   .add_inputs = add_product_inputs,
                                                   .add_outputs = add_product_output,
                                                   .classify = classify_product,
                                                   .written = written_by_product,
                                                   .known_call = known::weights_call,
                                                   .kernel_calls = known::weights_kernel_calls,
                                                   .describe_outputs = describe_sizes,
                                                   .check_indices = check_picked_experts,
                                                   .invent_index = invent_weight};

constinit const Operation ops::quantize = {.types = kUsualTypes,
                                           .arguments = kEncodeArguments,
                                           .add_inputs = add_encode_input,
                                           .add_outputs = add_encode_outputs,
                                           .classify = classify_weight_matrix,
                                           .written = written_by_weight_conversion,
                                           .known_call = known::weights_call,
                                           .kernel_calls = known::weights_kernel_calls,
                                           .describe_outputs = describe_encode_outputs};

}  // namespace rocd::impl
