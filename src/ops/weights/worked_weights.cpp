#include "ops/weights/worked_weights.hpp"

#include <cmath>

#include "common/checkpoint.hpp"
#include "ops/weights/geometry.hpp"

namespace rocd::impl::known {
namespace {

using Stored = WorkedWeights::Stored;

/// Keeps the weights of each format near 1, so that none is lost beside a bias, and no sum
/// overflows f16.
int scale_exponent(const WeightFormat& format) {
  const int for_factors = format.details != DetailKind::kNone ? -6 : 0;
  const bool is_wide = format.codes == CodeKind::kBytes || format.table.values[0] < -100;
  return for_factors + (is_wide || format.codes == CodeKind::kFp8 ? -7 : -3);
}

}  // namespace

Values Stored::values() const {
  Values all(bytes.size() / type->bytes());
  for (int64_t i = 0; i < std::ssize(all); ++i)
    all[i] = impl::decode(&bytes[i * type->bytes()], *type);
  return all;
}

WorkedWeights::WorkedWeights(Builder& builder, const WeightsShape& shape)
    : sizes{shape.format, shape.experts, shape.n, shape.k, shape.group_size}, shape_(shape) {
  draw(builder);
  const auto on_host = [](const Stored& tensor) {
    return tensor.type ? Tensor(tensor.bytes.data(), tensor.type->dtype, tensor.shape) : Tensor();
  };
  ImportWeights call{sizes};
  call.weights.codes = on_host(codes);
  call.weights.scales = on_host(scales);
  call.weights.zeros = on_host(zeros);
  call.weights.group_index = on_host(group_index);
  detail::CCall structs({});
  const auto args = structs.args(call);
  const Call read(ROCD_OP_IMPORT_WEIGHTS, &args, Purpose::kSize);
  decode(weights_of(read.problem));
  import(weights_of(read.problem));
}

void WorkedWeights::draw(Builder& builder) {
  const WeightFormat& format = weight_format(shape_.format);
  detail::CCall structs({});
  const CheckpointShapes shapes = checkpoint_shapes(read_geometry(*structs.c(sizes)));
  const auto fill = [&](const DataType& type, const StoredShape& of, const auto& value) {
    if (of.rank == 0) return Stored{};
    std::vector<int64_t> shape(of.sizes, of.sizes + of.rank);
    if (shape_.experts > 0) shape.insert(shape.begin(), shape_.experts);
    const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    Stored tensor{&type, shape, std::vector<char>(count * type.bytes())};
    for (int64_t i = 0; i < count; ++i) encode(value(i), type, &tensor.bytes[i * type.bytes()]);
    return tensor;
  };
  const auto any_bits = [&](int64_t) {
    return builder.next(1 << 16) * 65536.0 + builder.next(1 << 16);
  };
  const auto scale = [&](int64_t) {
    return std::ldexp(4 + builder.next(4), scale_exponent(format) - 2);
  };
  const auto power = [&](int64_t) { return 127 + scale_exponent(format) + builder.next(2); };

  const bool has_powers =
      shape_.format == ROCD_WEIGHTS_MXFP4 || shape_.stored_type == ROCD_TYPE_E8M0;
  const DataType& type = has_powers ? kU8 : kDataTypes[shape_.stored_type];
  if (format.codes == CodeKind::kDense) {
    codes = fill(type, shapes.codes, [&](int64_t) { return (builder.next(17) - 8) / 4.0; });
  } else if (format.codes == CodeKind::kFp8) {
    codes =
        fill(kU8, shapes.codes, [&](int64_t) { return builder.next(127) + 128 * builder.next(2); });
  } else {
    codes = fill(*shapes.codes_type, shapes.codes, any_bits);
  }
  for (std::size_t at = format.scale_offset; format.block != 0 && at < codes.bytes.size();
       at += format.block_bytes) {
    if (format.scales == ScaleKind::kHalvedPowers) {
      encode(power(0), kU8, &codes.bytes[at]);
      continue;
    }
    encode(scale(0), kDataTypes[ROCD_TYPE_F16], &codes.bytes[at]);
    if (format.scales == ScaleKind::kFloat16) continue;
    encode(scale(0), kDataTypes[ROCD_TYPE_F16], &codes.bytes[at + 2]);
  }
  scales = has_powers ? fill(type, shapes.scales, power) : fill(type, shapes.scales, scale);
  if (shapes.needs_zeros || shape_.experts > 0) zeros = fill(kI32, shapes.zeros, any_bits);
  if (shape_.group_index) {
    // A shuffle, since no K here is a multiple of it.
    constexpr int64_t kPrime = 997;
    group_index = fill(kI32, shapes.group_index, [&](int64_t i) {
      const int64_t group = (i + i / shape_.k) * kPrime % shape_.k / shape_.group_size;
      return static_cast<double>(group);
    });
  }
}

void WorkedWeights::decode(const rocd_weight_matrix& weights) {
  const WeightFormat& format = weight_format(weights.format);
  if (format.codes == CodeKind::kDense) {
    values = codes.values();
    return;
  }
  const TileLayout layout = tile_layout(weights);
  const bool has_table =
      format.codes == CodeKind::kIntegerTable || format.codes == CodeKind::kFloatTable;
  for (int64_t row = 0; row < weights.experts * weights.n; ++row) {
    const int64_t expert = row / weights.n;
    const CheckpointRow source(weights, weights.format, expert, row % weights.n);
    for (uint32_t k = 0; k < weights.k; ++k) {
      const auto in_group = static_cast<uint32_t>(
          shape_.group_index ? stored<int32_t>(weights.group_index, expert, k) * weights.group_size
                             : k);
      const uint32_t scale[] = {source.scale(in_group, layout.scale_bytes)};
      const uint32_t details[] = {layout.detail_bytes != 0 ? source.details(in_group) : 0};
      Affine affine[1];
      decode_scales(layout, scale, details, affine);
      const uint32_t code = source.code(k);
      const float value = has_table                        ? format.table.values[code]
                          : format.codes == CodeKind::kFp8 ? e4m3_value(code)
                                                           : static_cast<float>(code);
      values.push_back(double{affine->scale} * (value - affine->zero_point) + affine->minimum);
    }
  }
}

void WorkedWeights::import(const rocd_weight_matrix& weights) {
  const TileLayout layout = tile_layout(weights);
  imported = {&kU8, {layout.bytes}, std::vector<char>(layout.bytes)};
  if (shape_.imported) sizes.layout = layout_number(weights);
  char* out = imported.bytes.data();
  for (int64_t expert = 0; expert < weights.experts; ++expert) {
    for (int64_t group = 0; shape_.group_index && group * weights.group_size < weights.k; ++group) {
      order_group(weights, layout, out, expert, group);
    }
    for (int64_t row = 0; row < layout.tiles * kTileHeight; ++row) {
      for (uint32_t first = 0; first < layout.depth; first += kSliceColumns) {
        import_slice(weights, weights.format, layout, out, expert, row, first);
      }
    }
  }
}

std::function<Weights(Block)> WorkedWeights::place(Builder& builder) const {
  const auto put = [&](const Stored& tensor, bool is_wanted) {
    return tensor.type && is_wanted
               ? builder.input(tensor.values(), tensor.type->dtype, tensor.shape)
               : Placed{};
  };
  const bool as_stored = !shape_.imported;
  const std::array placed = {put(codes, as_stored), put(scales, as_stored), put(zeros, as_stored),
                             put(group_index, as_stored), put(imported, !as_stored)};
  return [placed, sizes = sizes](Block at) {
    Weights weights = sizes;
    weights.codes = at(placed[0]);
    weights.scales = at(placed[1]);
    weights.zeros = at(placed[2]);
    weights.group_index = at(placed[3]);
    weights.imported = at(placed[4]);
    return weights;
  };
}

}  // namespace rocd::impl::known
