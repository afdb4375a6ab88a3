#include <bit>
#include <cmath>

#include "common/arithmetic.hpp"
#include "ops/four_bit/formats.hpp"
#include "ops/operand_reader.hpp"
#include "ops/sized_struct.hpp"

namespace rocd::impl {
namespace {

constexpr int64_t kMinBlock = 32;
constexpr int64_t kMaxBlock = 4096;
constexpr int64_t kDefaultNestedBlock = 256;
constexpr int64_t kNestedMapSize = 256;

bool is_power_of_two(int64_t value) {
  return value > 0 && std::has_single_bit(static_cast<uint64_t>(value));
}

void read_nested(OperandReader& reader, const rocd_quantized& given, rocd_packed_4bit& weights) {
  weights.nested_blocksize =
      given.nested_blocksize != 0 ? given.nested_blocksize : kDefaultNestedBlock;
  if (!is_power_of_two(weights.nested_blocksize)) {
    reject("nested_blocksize is {}; it must be a power of two", given.nested_blocksize);
  }
  if (!std::isfinite(given.nested_offset)) {
    reject("nested_offset is {}; it must be finite", given.nested_offset);
  }
  weights.nested_offset = given.nested_offset;
  const Operand& scales = reader.input("nested_absmax", given.nested_absmax);
  const Operand& map = reader.input("nested_map", given.nested_map);
  scales.require_dtype(kF32);
  map.require_dtype(kF32);
  const int64_t blocks = ceil_div(weights.count, weights.blocksize);
  weights.nested_absmax =
      scales.vector(ceil_div(blocks, weights.nested_blocksize), "ceil(blocks / nested_blocksize)");
  weights.nested_map = map.vector(kNestedMapSize, "one for each u8");
}

rocd_packed_4bit read_weights(OperandReader& reader, Problem& problem, const char* name,
                              const rocd_quantized* pointer, int64_t count) {
  const InputStruct whole(pointer, name);
  const rocd_quantized& given = *whole;
  check_bits(given.reserved, 0, "rocd_quantized.reserved");
  if (given.format < 1 || given.format > kCodebookCount) {
    reject("{}.format is {}; it must be a ROCD_FORMAT_* value, from 1 to {}: {}", name,
           given.format, kCodebookCount, join({kFormatNames.begin(), kFormatNames.end()}));
  }
  if (given.format > ROCD_FORMAT_FP4) problem.features |= ROCD_FEATURE_OTHER_FORMAT;
  if (!is_power_of_two(given.blocksize) || given.blocksize < kMinBlock ||
      given.blocksize > kMaxBlock) {
    reject("{}.blocksize is {}; it must be a power of two from {} to {}", name, given.blocksize,
           kMinBlock, kMaxBlock);
  }
  const bool written = problem.op == ROCD_OP_QUANTIZE_4BIT;
  const bool nested = given.nested_absmax != nullptr || given.nested_map != nullptr ||
                      given.nested_blocksize != 0 || given.nested_offset != 0;
  if (nested && written) {
    reject("{} has nested scales, but quantize_4bit writes plain f32 ones", name);
  }

  rocd_packed_4bit weights{.count = count, .blocksize = given.blocksize, .format = given.format};
  if (nested) {
    problem.features |= ROCD_FEATURE_NESTED;
    read_nested(reader, given, weights);
  }
  const Operand& packed = reader.add("packed", given.packed, written);
  const Operand& absmax = reader.add("absmax", given.absmax, written);
  packed.require_dtype(kU8);
  absmax.require_dtype(nested ? kU8 : kF32);
  weights.packed = packed.vector(ceil_div(count, 2), "ceil(values / 2)");
  weights.absmax = absmax.vector(ceil_div(count, given.blocksize), "ceil(values / blocksize)");
  return weights;
}

void read_conversion(OperandReader& reader, Problem& problem, const Operand& values,
                     const char* name, const rocd_quantized* quantized) {
  problem.type = values.float_type(problem.op);
  problem.as.convert_4bit = {
      .weights = read_weights(reader, problem, name, quantized, values.count),
      .shape = {1, 1, 1, values.count},
      .values = {values.data, {0, 0, 0, 1}},
  };
  if (values.count == 0) return;
  int64_t shape[ROCD_MAX_RANK];
  int64_t stride[ROCD_MAX_RANK];
  const int rank = values.merge_dimensions(values.rank, shape, stride);
  if (rank > 4) {
    reject(
        "{}, with shape {} and strides {}, has {} dimensions that cannot be merged; the limit is 4",
        values.name, values.shape_text(), values.strides_text(), rank);
  }
  std::copy_n(shape, rank, problem.as.convert_4bit.shape + 4 - rank);
  std::copy_n(stride, rank, problem.as.convert_4bit.values.stride + 4 - rank);
}

}  // namespace

void Call::read_quantize_4bit(const rocd_quantize_4bit_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  OperandReader reader(*this);
  read_conversion(reader, problem, reader.input("x", given.x), "out", given.out);
}

void Call::read_dequantize_4bit(const rocd_dequantize_4bit_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  OperandReader reader(*this);
  read_conversion(reader, problem, reader.output("out", given.out), "weights", given.weights);
}

void Call::read_matmul_4bit(const rocd_matmul_4bit_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  OperandReader reader(*this);
  const Operand& x = reader.input("x", given.x);
  const Operand& out = reader.output("out", given.out);
  problem.type = x.float_type(problem.op);
  out.require_dtype_of(x);
  x.require_rank(1, ROCD_MAX_RANK, "(..., K)");
  if (out.rank != x.rank || !std::equal(x.shape, x.shape + x.rank - 1, out.shape)) {
    reject("out has shape {} and x has shape {}; only the last size may differ", out.shape_text(),
           x.shape_text());
  }
  const int64_t n = out.size_from_end(0);
  const int64_t k = x.size_from_end(0);
  int64_t count = 0;
  if (__builtin_mul_overflow(n, k, &count)) {
    reject("weights has N {} and K {}, whose product overflows", n, k);
  }
  problem.as.matmul_4bit = {
      .weights = read_weights(reader, problem, "weights", given.weights, count),
      .m = n == 0 ? 0 : out.count / n,
      .n = n,
      .k = k,
      .x = x.as_matrix(),
      .out = out.as_matrix(),
  };
  if (given.bias != nullptr) {
    const Operand& bias = reader.input("bias", given.bias);
    bias.require_dtype_of(x);
    problem.as.matmul_4bit.bias = bias.vector(n, "N");
    problem.features |= ROCD_FEATURE_BIAS;
  }
}

}  // namespace rocd::impl
