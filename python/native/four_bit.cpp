#include <algorithm>

#include "call.hpp"
#include "formats.hpp"

namespace rocd::python {
namespace {

// `weights` is a rocm_dispatch.Quantized.
rocd_quantized describe_4bit(Call& call, nb::handle weights, Call::Access access) {
  rocd_quantized described{
      .struct_size = sizeof(rocd_quantized),
      .format = format_code(library().format_name, weights.attr("format")),
      .blocksize = to_size(weights.attr("blocksize")),
      .packed = (call.*access)("packed", weights.attr("packed")),
      .nested_absmax = call.optional("nested_absmax", weights.attr("nested_absmax")),
      .nested_map = call.optional("nested_map", weights.attr("nested_map"))};
  if (const nb::object absmax = weights.attr("absmax"); !absmax.is_none()) {
    described.absmax = (call.*access)("absmax", absmax);
  }
  if (described.nested_absmax != nullptr) {
    described.nested_blocksize = to_size(weights.attr("nested_blocksize"));
    described.nested_offset = to_float(weights.attr("nested_offset"));
  }
  return described;
}

// The two ends of one row of bytes, as a layer keeps its codes and its f32 scales.
struct Joined {
  int64_t code_bytes = 0, blocks = 0;
  rocd_tensor codes{}, scales{};

  void split(rocd_quantized& weights, int64_t count) {
    const rocd_tensor& whole = *weights.packed;
    code_bytes = (count + 1) / 2;
    blocks = (count + weights.blocksize - 1) / std::max<int64_t>(weights.blocksize, 1);
    const int64_t start = last_size(whole) - 4 * blocks;
    if (whole.ndim != 1 || stride_of(whole, 0) != 1 || start != (code_bytes + 15) / 16 * 16) {
      invalid("packed has shape " + shown(to_tuple(sizes_of(whole))) +
              ", which is not that of the codes and the scales together");
    }
    codes = scales = whole;
    codes.shape = &code_bytes;
    scales.shape = &blocks;
    scales.dtype = ROCD_DTYPE_F32;
    scales.byte_offset += start;
    weights.packed = &codes;
    weights.absmax = &scales;
  }
};

void quantize_4bit(nb::handle x, nb::handle out, nb::handle options) {
  Call call("x", x, options);
  const rocd_quantized described = describe_4bit(call, out, &Call::output);
  rocd_quantize_4bit_args args{.x = call.first(), .out = &described};
  call.run<&Library::quantize_4bit>(ROCD_OP_QUANTIZE_4BIT, "quantize_4bit", args);
}

nb::object dequantize_4bit(nb::handle weights, nb::handle dtype, nb::object out,
                           nb::handle options) {
  Call call("packed", weights.attr("packed"), options);
  const rocd_quantized described = describe_4bit(call, weights, &Call::input);
  rocd_dequantize_4bit_args args{
      .weights = &described,
      .out = call.decoded_result(out, to_shape(weights.attr("shape")), dtype)};
  call.run<&Library::dequantize_4bit>(ROCD_OP_DEQUANTIZE_4BIT, "dequantize_4bit", args);
  return out;
}

nb::object matmul_4bit(nb::handle x, nb::handle weights, nb::handle bias, nb::object out,
                       nb::handle options) {
  Call call("x", x, options, options.is_none());
  rocd_quantized described = describe_4bit(call, weights, &Call::input);
  rocd_matmul_4bit_args args{
      .x = call.first_as_rows(), .weights = &described, .bias = call.optional("bias", bias)};
  const Shape shape = to_shape(weights.attr("shape"));
  if (shape.size() != 2 || last_size(*args.x) != shape[1]) {
    invalid("x has shape " + shown(to_tuple(sizes_of(*args.x))) + " and weights " +
            shown(to_tuple(shape)) + "; they must be (..., K) and (N, K)");
  }
  Joined joined;
  if (described.absmax == nullptr) joined.split(described, shape[0] * shape[1]);
  args.out = call.exact_result(out, with_last_size(*args.x, shape[0]), nb::none());
  call.run<&Library::matmul_4bit>(ROCD_OP_MATMUL_4BIT, "matmul_4bit", args);
  return out;
}

}  // namespace

void bind_four_bit(nb::module_& module) {
  define(module, "quantize_4bit", quantize_4bit);
  define(module, "dequantize_4bit", dequantize_4bit);
  define(module, "matmul_4bit", matmul_4bit);
}

}  // namespace rocd::python
