#include "ops/operand.hpp"

#include <algorithm>

#include "ops/problem.hpp"
#include "support/error.hpp"

namespace rocd::impl {
namespace {

/// Leaves room to add a few sizes or offsets together without overflow.
constexpr int64_t kMaxSize = int64_t{1} << 56;

std::string tuple_text(const int64_t* values, std::size_t count) {
  std::vector<std::string> pieces;
  pieces.reserve(count);
  for (std::size_t i = 0; i < count; ++i) pieces.push_back(std::to_string(values[i]));
  return "(" + join(pieces) + ")";
}

std::string dtype_text(rocd_dtype dtype) {
  const char* prefix = dtype.code == ROCD_CODE_INT      ? "i"
                       : dtype.code == ROCD_CODE_UINT   ? "u"
                       : dtype.code == ROCD_CODE_FLOAT  ? "f"
                       : dtype.code == ROCD_CODE_BFLOAT ? "bf"
                                                        : nullptr;
  if (prefix != nullptr && dtype.lanes == 1) return text("{}{}", prefix, int{dtype.bits});
  return text("(code {}, bits {}, lanes {})", int{dtype.code}, int{dtype.bits}, dtype.lanes);
}

bool multiply_overflows(int64_t a, int64_t b, int64_t& product) {
  return __builtin_mul_overflow(a, b, &product) || product > kMaxSize;
}

void check_header(const char* name, const rocd_tensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > ROCD_MAX_RANK) {
    fail(ROCD_INVALID_ARGUMENT, "{}.ndim is {}; it must be from 0 to {}", name, tensor.ndim,
         ROCD_MAX_RANK);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) {
    fail(ROCD_INVALID_ARGUMENT, "{}.shape is NULL, but its ndim is {}", name, tensor.ndim);
  }
  const int bits = tensor.dtype.bits;
  if (tensor.dtype.lanes != 1 || (bits != 8 && bits != 16 && bits != 32 && bits != 64)) {
    fail(ROCD_INVALID_ARGUMENT, "{} has type {}; it must have one lane of 8, 16, 32 or 64 bits",
         name, dtype_text(tensor.dtype));
  }
}

}  // namespace

void Operand::read(const char* argument, const rocd_tensor& tensor) {
  check_header(argument, tensor);
  name = argument;
  dtype = tensor.dtype;
  rank = tensor.ndim;

  int64_t dense = 1;  // Sizes of 0 count as 1, so that the others cannot overflow unseen.
  int64_t last = 0;
  bool empty = false;
  bool overflow = false;
  for (int d = rank - 1; d >= 0; --d) {
    const int64_t size = tensor.shape[d];
    const int64_t step = size <= 1 ? 0 : tensor.strides != nullptr ? tensor.strides[d] : dense;
    if (size < 0 || step < 0) {
      fail(ROCD_INVALID_ARGUMENT, "{}.{}[{}] is {}; it must be 0 or more", name,
           size < 0 ? "shape" : "strides", d, size < 0 ? size : step);
    }
    shape[d] = size;
    stride[d] = step;
    empty |= size == 0;
    int64_t reach = 0;
    overflow |= multiply_overflows(dense, std::max<int64_t>(size, 1), dense);
    overflow |= multiply_overflows(step, size - 1, reach);
    if (overflow) dense = 1;
    last += overflow ? 0 : reach;
  }
  if (overflow || multiply_overflows(last + 1, element_bytes(), span_bytes)) {
    fail(ROCD_INVALID_ARGUMENT, "{}, with shape {} and {}, overflows the size limit of 2^56", name,
         shape_text(), tensor.strides != nullptr ? "strides " + strides_text() : "dense strides");
  }
  count = empty ? 0 : dense;
  if (empty) {
    span_bytes = 0;
    std::fill_n(stride, rank, 0);
  }

  uintptr_t address = 0;
  if (__builtin_add_overflow(reinterpret_cast<uintptr_t>(tensor.data), tensor.byte_offset,
                             &address) ||
      address > UINTPTR_MAX - span_bytes) {
    fail(ROCD_INVALID_ARGUMENT, "{}, at {} with byte_offset {}, overflows the address space", name,
         static_cast<const void*>(tensor.data), tensor.byte_offset);
  }
  if (!empty && (address & (element_bytes() - 1)) != 0) {
    fail(ROCD_INVALID_ARGUMENT, "{} is at {:#x}, which is not aligned to its {}-byte elements",
         name, address, element_bytes());
  }
  data = reinterpret_cast<char*>(address);
}

rocd_type Operand::float_type(rocd_op op) const {
  for (const rocd_type type : kTypes) {
    if (has_dtype(kDtypes[type]) && is_defined(op, type)) return type;
  }
  fail(ROCD_INVALID_ARGUMENT, "{} has type {}; {} takes {}f32, f16 or bf16", name,
       dtype_text(dtype), op_name(op), is_defined(op, ROCD_TYPE_F64) ? "f64, " : "");
}

void Operand::require_dtype(rocd_dtype wanted) const {
  if (has_dtype(wanted)) return;
  fail(ROCD_INVALID_ARGUMENT, "{} has type {}; it must be {}", name, dtype_text(dtype),
       dtype_text(wanted));
}

void Operand::require_dtype_of(const Operand& other) const {
  if (has_dtype(other.dtype)) return;
  fail(ROCD_INVALID_ARGUMENT, "{} has type {}, but {} has type {}", name, dtype_text(dtype),
       other.name, dtype_text(other.dtype));
}

void Operand::require_rank(int lowest, int highest, const char* meaning) const {
  if (rank >= lowest && rank <= highest) return;
  fail(ROCD_INVALID_ARGUMENT, "{} has rank {}, shape {}; it must have rank {}: {}", name, rank,
       shape_text(), lowest == highest ? text("{}", lowest) : text("{} to {}", lowest, highest),
       meaning);
}

void Operand::require_shape(Sizes wanted, const char* meaning) const {
  if (std::equal(wanted.begin(), wanted.end(), shape, shape + rank)) return;
  fail(ROCD_INVALID_ARGUMENT, "{} has shape {}; it must be {} = {}", name, shape_text(), meaning,
       tuple_text(wanted.begin(), wanted.size()));
}

rocd_view Operand::broadcast(Sizes wanted, const char* meaning) const {
  rocd_view result{data, {}};
  bool fits = rank <= 4;
  for (int d = 0; fits && d < rank; ++d) {
    const int place = 4 - rank + d;
    fits = shape[d] == 1 || shape[d] == wanted.begin()[place];
    result.stride[place] = stride[d];
  }
  if (fits) return result;
  fail(ROCD_INVALID_ARGUMENT, "{} has shape {}, which does not broadcast to {} = {}", name,
       shape_text(), meaning, tuple_text(wanted.begin(), wanted.size()));
}

rocd_view Operand::view() const {
  rocd_view result{data, {}};
  for (int d = 0; d < rank; ++d) result.stride[d] = stride[d];
  return result;
}

rocd_vector Operand::vector(int64_t wanted, const char* meaning) const {
  if (count != wanted) {
    fail(ROCD_INVALID_ARGUMENT, "{} has {} elements; it must have {} = {}", name, count, meaning,
         wanted);
  }
  int64_t sizes[ROCD_MAX_RANK];
  int64_t steps[ROCD_MAX_RANK];
  const int merged = count == 0 ? 0 : merge_dimensions(rank, sizes, steps);
  if (merged > 1) {
    fail(ROCD_INVALID_ARGUMENT, "{}, with shape {} and strides {}, cannot be viewed as one row",
         name, shape_text(), strides_text());
  }
  // A single element counts as contiguous, which spares providers a special case.
  return {data, merged == 0 ? 1 : steps[0]};
}

int Operand::merge_dimensions(int end, int64_t* merged_shape, int64_t* merged_stride) const {
  int merged = 0;
  for (int d = 0; d < end; ++d) {
    if (shape[d] == 1) continue;
    const bool continues = merged > 0 && merged_stride[merged - 1] == stride[d] * shape[d];
    if (!continues) merged_shape[merged++] = 1;
    merged_shape[merged - 1] *= shape[d];
    merged_stride[merged - 1] = stride[d];
  }
  return merged;
}

std::string Operand::shape_text() const { return tuple_text(shape, rank); }
std::string Operand::strides_text() const { return tuple_text(stride, rank); }

}  // namespace rocd::impl
