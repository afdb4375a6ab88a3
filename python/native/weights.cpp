#include "call.hpp"
#include "formats.hpp"

namespace rocd::python {
namespace {

rocd_weights describe_sizes(nb::handle weights) {
  if (!nb::hasattr(weights, "group_size")) {
    invalid(
        "the weights must be a Checkpoint or ImportedWeights; a Quantized goes to matmul_4bit "
        "and dequantize_4bit");
  }
  const rocd_weight_format format =
      format_code(library().weight_format_name, weights.attr("format"));
  const Shape shape = to_shape(weights.attr("shape"));
  if (shape.size() != 2 && (shape.size() != 3 || shape[0] < 1)) {
    invalid("the weights have shape " + shown(to_tuple(shape)) +
            "; it must be (N, K) or (E, N, K)");
  }
  return {.struct_size = sizeof(rocd_weights),
          .format = format,
          .expert_count = shape.size() == 3 ? shape[0] : 0,
          .n = shape[shape.size() - 2],
          .k = shape.back(),
          .group_size = to_size(weights.attr("group_size"))};
}

bool is_imported(nb::handle weights) { return nb::hasattr(weights, "layout"); }

// `weights` is a rocm_dispatch.ImportedWeights or a rocm_dispatch.Checkpoint.
rocd_weights describe(Call& call, nb::handle weights, Call::Access access = &Call::input) {
  rocd_weights described = describe_sizes(weights);
  if (is_imported(weights)) {
    described.imported = call.input("imported", weights.attr("data"));
    described.layout = to_size(weights.attr("layout"));
    return described;
  }
  const auto tensor = [&](const char* name) {
    const nb::object array = weights.attr(name);
    return array.is_none() ? nullptr : (call.*access)(name, array);
  };
  described.group_rows = to_size(weights.attr("group_rows"));
  described.codes = tensor("codes");
  described.scales = tensor("scales");
  described.zeros = tensor("zeros");
  described.group_index = tensor("group_index");
  return described;
}

nb::tuple import_weights(nb::handle checkpoint, nb::object out, nb::handle options) {
  Call call("codes", checkpoint.attr("codes"), options);
  const rocd_weights described = describe(call, checkpoint);
  uint64_t bytes = 0;
  int64_t layout = 0;
  check(library().imported_size(&described, &bytes, &layout));
  const Shape shape{static_cast<int64_t>(bytes)};
  rocd_import_weights_args args{.weights = &described,
                                .out = out.is_none()
                                           ? call.result("out", out, shape, call.type("uint8"))
                                           : call.output("out", out)};
  call.run<&Library::import_weights>(ROCD_OP_IMPORT_WEIGHTS, "import_weights", args);
  return nb::make_tuple(out, layout);
}

nb::object dequantize(nb::handle weights, nb::handle shape, nb::handle first_row, nb::handle dtype,
                      nb::object out, nb::handle options) {
  Call call("codes", is_imported(weights) ? weights.attr("data") : weights.attr("codes"), options);
  const rocd_weights described = describe(call, weights);
  rocd_dequantize_args args{.weights = &described, .first_row = to_size(first_row)};
  args.out = call.decoded_result(out, to_shape(shape), dtype);
  call.run<&Library::dequantize>(ROCD_OP_DEQUANTIZE, "dequantize", args);
  return out;
}

nb::object matmul_quantized(nb::handle x, nb::handle weights, nb::handle bias, nb::handle experts,
                            nb::object out, nb::handle options) {
  Call call("x", x, options, options.is_none());
  const rocd_weights described = describe(call, weights);
  rocd_matmul_quantized_args args{.x = experts.is_none() ? call.first_as_rows() : call.first(),
                                  .weights = &described,
                                  .bias = call.optional("bias", bias),
                                  .experts = call.optional("experts", experts)};
  Shape shape = with_last_size(*args.x, described.n);
  if (args.experts != nullptr) {
    shape = shape_of(*args.experts);
    shape.push_back(described.n);
  }
  args.out = call.result("out", out, shape);
  call.run<&Library::matmul_quantized>(ROCD_OP_MATMUL_QUANTIZED, "matmul_quantized", args);
  return out;
}

void quantize(nb::handle x, nb::handle out, nb::handle options) {
  Call call("x", x, options);
  const rocd_weights described = describe(call, out, &Call::output);
  rocd_quantize_args args{.x = call.first(), .out = &described};
  call.run<&Library::quantize>(ROCD_OP_QUANTIZE, "quantize", args);
}

}  // namespace

void bind_weights(nb::module_& module) {
  define(module, "import_weights", import_weights);
  define(module, "dequantize", dequantize);
  define(module, "matmul_quantized", matmul_quantized);
  define(module, "quantize", quantize);
}

}  // namespace rocd::python
