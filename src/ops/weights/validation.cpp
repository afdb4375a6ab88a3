#include "ops/operand_reader.hpp"
#include "ops/sized_struct.hpp"
#include "ops/weights/geometry.hpp"

namespace rocd::impl {
namespace {

/// Leaves out the first `missing` dimensions of a view.
rocd_view view_from(const Operand& tensor, int missing) {
  rocd_view view{tensor.data};
  std::copy_n(tensor.stride, tensor.rank, view.stride + missing);
  return view;
}

/// Reads rocd_weights in either form.
class WeightsReader {
 public:
  WeightsReader(Call& call, OperandReader& reader, const rocd_weights* given, const char* name)
      : call_(call),
        reader_(reader),
        given_(*InputStruct(given, name)),
        w_(read_geometry(given_)) {}

  [[nodiscard]] bool has_experts() const { return given_.expert_count > 0; }
  [[nodiscard]] bool is_imported() const { return given_.imported != nullptr; }

  rocd_weight_matrix read(bool written = false) {
    is_imported() ? read_imported() : read_checkpoint(written);
    const bool is_ragged = w_.k % w_.group_size != 0;
    if (is_ragged && w_.format != ROCD_WEIGHTS_FP8 && w_.has_group_index == 0) {
      reject("K is {}, which is not a multiple of group_size {}", w_.k, w_.group_size);
    }
    uint32_t& features = call_.problem.features;
    if (w_.format != ROCD_WEIGHTS_NF4 && w_.format != ROCD_WEIGHTS_FP4) {
      features |= ROCD_FEATURE_OTHER_FORMAT;
    }
    if (has_experts()) features |= ROCD_FEATURE_EXPERTS;
    if (w_.has_group_index != 0) features |= ROCD_FEATURE_GROUP_INDEX;
    return w_;
  }

  /// `shape` is that of one expert.
  void require_shape(const Operand& tensor, const StoredShape& shape) const {
    const int64_t sizes[] = {w_.experts, shape.sizes[0], shape.sizes[1], shape.sizes[2]};
    const std::span wanted(sizes + (has_experts() ? 0 : 1), sizes + 1 + shape.rank);
    if (std::ranges::equal(wanted, std::span(tensor.shape, tensor.rank))) return;
    reject("{} has shape {}; for {} it must be {}{} = {}", tensor.name, tensor.shape_text(),
           weight_format(w_.format).name, has_experts() ? "E of " : "", shape.meaning,
           shape_text(wanted));
  }

  void* blob(const Operand& tensor) const {
    tensor.require_dtype(kU8);
    const rocd_vector bytes = tensor.vector(tile_layout(w_).bytes, "rocd_imported_size's bytes");
    if (bytes.stride != 1) reject("{} has stride {}; it must be 1", tensor.name, bytes.stride);
    return bytes.data;
  }

 private:
  void read_imported() {
    read_layout_number(given_.layout, w_);
    void* data = blob(reader_.input("imported", given_.imported));
    if (w_.format == ROCD_WEIGHTS_DENSE) {
      const int64_t pitch = tile_layout(w_).depth;
      w_.codes = {data, {w_.n * pitch, pitch, 1}};
      return;
    }
    w_.imported = data;
    call_.problem.features |= ROCD_FEATURE_IMPORTED;
  }

  /// Null if it is absent, as it may be.
  const Operand* add(const char* name, const rocd_tensor* tensor, const StoredShape& shape,
                     bool is_required, bool written, rocd_view& view) {
    if (tensor == nullptr && (shape.rank == 0 || !is_required)) return nullptr;
    if (shape.rank == 0)
      reject("{} is given, but {} has none", name, weight_format(w_.format).name);
    const Operand& operand = reader_.add(name, tensor, written);
    require_shape(operand, shape);
    view = view_from(operand, has_experts() ? 0 : 1);
    return &operand;
  }

  void read_checkpoint(bool written) {
    const CheckpointShapes shapes = checkpoint_shapes(w_);
    const Operand& codes = *add("codes", given_.codes, shapes.codes, true, written, w_.codes);
    if (shapes.codes_type == nullptr) {
      w_.stored_type = float_type(codes);
    } else if (w_.format != ROCD_WEIGHTS_FP8 || !codes.has_dtype(kU8)) {
      codes.require_dtype(*shapes.codes_type);
    }

    if (const auto* scales =
            add("scales", given_.scales, shapes.scales, true, written, w_.scales)) {
      const bool is_byte = scales->has_dtype(kU8) || scales->has_dtype(kE8m0);
      if (w_.format == ROCD_WEIGHTS_MXFP4 && !is_byte) scales->require_dtype(kU8);
      const bool may_be_byte = w_.format == ROCD_WEIGHTS_MXFP4 || w_.format == ROCD_WEIGHTS_FP8;
      w_.stored_type = is_byte && may_be_byte ? ROCD_TYPE_E8M0 : float_type(*scales);
    }
    if (const auto* zeros =
            add("zeros", given_.zeros, shapes.zeros, shapes.needs_zeros, written, w_.zeros)) {
      zeros->require_dtype(kI32);
      w_.has_zeros = 1;
    }
    if (written && given_.group_index != nullptr) reject("quantize writes no group_index");
    if (const auto* index = add("group_index", given_.group_index, shapes.group_index, false, false,
                                w_.group_index)) {
      index->require_dtype(kI32);
      w_.has_group_index = 1;
      call_.checked_on_host = index;
      call_.check_contents = [](const Problem& problem, void* contents) {
        rocd_weight_matrix readable = weights_of(problem);
        readable.group_index.data = contents;
        check_group_index(readable);
      };
      if (call_.runs_on_cpu()) check_group_index(w_);
    }
  }

  static rocd_type float_type(const Operand& tensor) {
    return tensor.float_type(ROCD_OP_MATMUL_QUANTIZED);
  }

  Call& call_;
  OperandReader& reader_;
  const rocd_weights given_;
  rocd_weight_matrix w_;
};

void read_picks(OperandReader& reader, const rocd_matmul_quantized_args& given, const Operand& x,
                const Operand& out, rocd_matmul_quantized_problem& p) {
  const Operand& experts = reader.input("experts", given.experts);
  experts.require_dtype(kI32);
  experts.require_rank(2, 2, "(M, T)");
  p.m = experts.shape[0];
  p.picks = experts.shape[1];
  p.experts = view_from(experts, 1);
  out.require_shape("(M, T, N)", p.m, p.picks, p.weights.n);
  p.out = view_from(out, 1);
  if (x.rank == 3) {
    x.require_shape("(M, T, K)", p.m, p.picks, p.weights.k);
    p.x = view_from(x, 1);
  } else {
    x.require_shape("(M, K)", p.m, p.weights.k);
    p.x = {x.data, {0, x.stride[0], 0, x.stride[1]}};
  }
}

void read_rows(const Operand& x, const Operand& out, rocd_matmul_quantized_problem& p) {
  x.require_rank(1, ROCD_MAX_RANK, "(..., K)");
  if (x.size_from_end(0) != p.weights.k) {
    reject("x has {} columns, but the weights have K = {}", x.size_from_end(0), p.weights.k);
  }
  if (out.rank != x.rank || !std::equal(x.shape, x.shape + x.rank - 1, out.shape) ||
      out.size_from_end(0) != p.weights.n) {
    reject("out has shape {}; it must be that of x, {}, but end in N = {}", out.shape_text(),
           x.shape_text(), p.weights.n);
  }
  p.m = p.weights.n == 0 ? 0 : out.count / p.weights.n;
  p.picks = 1;
  p.x = x.as_matrix();
  p.out = out.as_matrix();
  for (rocd_view* view : {&p.x, &p.out}) std::swap(view->stride[1], view->stride[2]);
}

}  // namespace

void Call::read_import_weights(const rocd_import_weights_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  OperandReader reader(*this);
  WeightsReader weights(*this, reader, given.weights, "weights");
  if (weights.is_imported()) reject("weights.imported is given: they are imported already");
  problem.type = ROCD_TYPE_F32;
  problem.as.import_weights = {weights.read()};
  if (purpose == Purpose::kSize) return;
  problem.as.import_weights.out = weights.blob(reader.output("out", given.out));
}

void Call::read_dequantize(const rocd_dequantize_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  OperandReader reader(*this);
  const Operand& out = reader.output("out", given.out);
  problem.type = out.float_type(problem.op);
  WeightsReader weights(*this, reader, given.weights, "weights");
  rocd_convert_weights_problem& p = problem.as.convert_weights = {weights.read(), given.first_row};

  const int64_t n = p.weights.n, k = p.weights.k, all = p.weights.experts * n;
  if (out.rank == 3) {
    out.require_shape("(E, N, K)", p.weights.experts, n, k);
    p.rows = all;
    p.values = view_from(out, 1);
  } else {
    p.rows = out.size_from_end(1);
    out.require_shape("(rows, K)", p.rows, k);
    p.values = view_from(out, 2);
    p.values.stride[1] = p.rows > n ? n * out.stride[0] : 0;
  }
  if (p.first_row < 0 || p.first_row > all - p.rows) {
    reject("out has {} rows from first_row {}, but the weights have {}", p.rows, p.first_row, all);
  }
}

void Call::read_matmul_quantized(const rocd_matmul_quantized_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  OperandReader reader(*this);
  const Operand& x = reader.input("x", given.x);
  const Operand& out = reader.output("out", given.out);
  problem.type = x.float_type(problem.op);
  out.require_dtype_of(x);
  WeightsReader weights(*this, reader, given.weights, "weights");
  rocd_matmul_quantized_problem& p = problem.as.matmul_quantized = {weights.read()};

  if (weights.has_experts()) {
    read_picks(reader, given, x, out, p);
    if (runs_on_cpu() && has_work) check_experts(p);
  } else if (given.experts != nullptr) {
    reject("experts is given, but the weights' expert_count is 0");
  } else {
    read_rows(x, out, p);
  }
  if (given.bias == nullptr) return;
  const Operand& bias = reader.input("bias", given.bias);
  bias.require_dtype_of(x);
  weights.require_shape(bias, {1, {p.weights.n}, "(N)"});
  p.bias = view_from(bias, 4 - bias.rank);
  problem.features |= ROCD_FEATURE_BIAS;
}

void Call::read_quantize(const rocd_quantize_args& given) {
  check_bits(given.reserved, 0, "args.reserved");
  OperandReader reader(*this);
  const Operand& x = reader.input("x", given.x);
  problem.type = x.float_type(problem.op);
  WeightsReader weights(*this, reader, given.out, "out");
  if (weights.is_imported()) reject("out.imported is given, but quantize writes a checkpoint");
  const rocd_weight_format format = given.out->format;
  if (format != ROCD_WEIGHTS_MXFP4 && format != ROCD_WEIGHTS_PACK_QUANTIZED) {
    reject("format is {}; quantize writes mxfp4 and pack_quantized", weight_format(format).name);
  }
  const rocd_weight_matrix out = weights.read(/*written=*/true);
  weights.require_shape(x, {2, {out.n, out.k}, "(N, K)"});
  problem.as.convert_weights = {out, 0, out.experts * out.n, view_from(x, 4 - x.rank)};
}

}  // namespace rocd::impl
