#include "ops/operand.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace rocd::impl {
std::string shape_text(std::span<const int64_t> sizes) {
  std::vector<std::string> pieces;
  pieces.reserve(sizes.size());
  for (const int64_t size : sizes) pieces.push_back(std::to_string(size));
  return "(" + join(pieces) + ")";
}

void Operand::refuse(Fault fault, const rocd_tensor& tensor) {
  switch (fault) {
    case Fault::kRank:
      reject("{}.ndim is {}; it must be from 0 to {}", name, rank, ROCD_MAX_RANK);
    case Fault::kNoShape:
      reject("{}.shape is NULL, but its ndim is {}", name, rank);
    case Fault::kType:
      reject("{} has type {}; it must have one lane of 8, 16, 32 or 64 bits", name, type_text());
    case Fault::kExtent:
      refuse_extent(tensor);
    case Fault::kAddress:
      reject("{}, at {} with byte_offset {}, overflows the address space", name,
             static_cast<const void*>(tensor.data), tensor.byte_offset);
    case Fault::kAlignment:
      break;
  }
  reject("{} is at {:#x}, which is not aligned to its {}-byte elements", name,
         reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset, element_bytes());
}

void Operand::refuse_extent(const rocd_tensor& tensor) {
  for (int d = rank - 1; d >= 0; --d) {
    shape[d] = tensor.shape[d];
    stride[d] = shape[d] > 1 && tensor.strides != nullptr ? tensor.strides[d] : 0;
    if (shape[d] >= 0 && stride[d] >= 0) continue;
    reject("{}.{}[{}] is {}; it must be 0 or more", name, shape[d] < 0 ? "shape" : "strides", d,
           std::min(shape[d], stride[d]));
  }
  reject("{}, with shape {} and {}, overflows the size limit of 2^56", name, shape_text(),
         tensor.strides != nullptr ? "strides " + strides_text() : "dense strides");
}

void Operand::refuse_float_type(rocd_op op) const {
  std::vector<std::string> names;
  for (const rocd_type type : kTypes) {
    if (is_defined(op, type)) names.emplace_back(type_name(type));
  }
  const std::string last = names.back();
  names.pop_back();
  reject("{} has type {}; {} takes {}{}{}", name, type_text(), op_name(op), join(names),
         names.empty() ? "" : " or ", last);
}

void Operand::refuse_dtype(rocd_dtype wanted) const {
  reject("{} has type {}; it must be {}", name, type_text(), dtype_text(wanted));
}

void Operand::refuse_dtype_of(const Operand& other) const {
  reject("{} has type {}, but {} has type {}", name, type_text(), other.name, other.type_text());
}

void Operand::refuse_rank(int lowest, int highest, const char* meaning) const {
  reject("{} has rank {}, shape {}; it must have rank {}: {}", name, rank, shape_text(),
         lowest == highest ? text("{}", lowest) : text("{} to {}", lowest, highest), meaning);
}

void Operand::refuse_shape(Sizes wanted, const char* meaning) const {
  reject("{} has shape {}; it must be {} = {}", name, shape_text(), meaning,
         impl::shape_text(wanted));
}

void Operand::refuse_broadcast(Sizes wanted, const char* meaning) const {
  reject("{} has shape {}, which does not broadcast to {} = {}", name, shape_text(), meaning,
         impl::shape_text(wanted));
}

rocd_vector Operand::vector(int64_t wanted, const char* meaning) const {
  if (count != wanted) {
    reject("{} has {} elements; it must have {} = {}", name, count, meaning, wanted);
  }
  int64_t sizes[ROCD_MAX_RANK];
  int64_t steps[ROCD_MAX_RANK];
  const int merged = count == 0 ? 0 : merge_dimensions(rank, sizes, steps);
  if (merged > 1) {
    reject("{}, with shape {} and strides {}, cannot be viewed as one row", name, shape_text(),
           strides_text());
  }
  // A single element counts as contiguous, which spares providers a special case.
  return {data, merged == 0 ? 1 : steps[0]};
}

rocd_view Operand::as_matrix() const {
  int64_t sizes[ROCD_MAX_RANK];
  int64_t steps[ROCD_MAX_RANK];
  const int merged = count == 0 ? 0 : merge_dimensions(rank - 1, sizes, steps);
  if (merged > 1) {
    reject("{} has shape {} and strides {}; its leading dimensions must be viewable as one", name,
           shape_text(), strides_text());
  }
  return {data, {0, 0, merged == 0 ? 0 : steps[0], stride[rank - 1]}};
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

std::string Operand::shape_text() const { return impl::shape_text({shape, shape + rank}); }
std::string Operand::strides_text() const { return impl::shape_text({stride, stride + rank}); }
std::string Operand::type_text() const { return dtype_text(dtype); }

}  // namespace rocd::impl
