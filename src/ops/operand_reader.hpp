// Reading a caller's tensor. Every call pays for this, so it is inline, and only the wording of
// its errors is not.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "ops/call.hpp"
#include "ops/overlap.hpp"
#include "support/error.hpp"

namespace rocd::impl {

/// By number of bits; 0 for those that no element has.
inline constexpr std::array<uint8_t, 256> kBytesOfWidth = [] {
  std::array<uint8_t, 256> table{};
  for (const uint8_t bytes : {1, 2, 4, 8}) table[bytes * 8] = bytes;
  return table;
}();

template <int kRank>
[[gnu::always_inline]] inline void Operand::read(const char* argument, const rocd_tensor& tensor,
                                                 bool written) {
  const int dimensions = kRank == kAnyRank ? tensor.ndim : kRank;
  const int64_t* const sizes = tensor.shape;
  const int64_t* const steps = tensor.strides;
  name = argument;
  dtype = tensor.dtype;
  rank = dimensions;
  if (dimensions < 0 || dimensions > ROCD_MAX_RANK) refuse(Fault::kRank, tensor);
  if (dimensions > 0 && sizes == nullptr) refuse(Fault::kNoShape, tensor);
  const uint64_t bytes = tensor.dtype.lanes == 1 ? kBytesOfWidth[tensor.dtype.bits] : 0;
  if (bytes == 0) refuse(Fault::kType, tensor);

  int64_t dense = 1;  // Sizes of 0 count as 1, so that the others cannot overflow unseen.
  int64_t last = 0;
  bool empty = false;
  bool descends = written;
  const auto read_dimensions = [&](bool is_dense) __attribute__((always_inline)) {
    for (int d = dimensions - 1; d >= 0; --d) {
      const int64_t size = shape[d] = sizes[d];
      stride[d] = size <= 1 ? 0 : is_dense ? dense : steps[d];
      if (size <= 0) [[unlikely]] {
        if (size < 0) refuse(Fault::kExtent, tensor);
        empty = true;
        continue;
      }
      if (__builtin_mul_overflow(dense, size, &dense)) refuse(Fault::kExtent, tensor);
      if (is_dense || size == 1) continue;
      descends &= stride[d] > last;
      int64_t reach = 0;
      if (stride[d] < 0 || __builtin_mul_overflow(stride[d], size - 1, &reach) ||
          __builtin_add_overflow(last, reach, &last)) {
        refuse(Fault::kExtent, tensor);
      }
    }
    if (is_dense) last = dense - 1;
  };
  steps == nullptr ? read_dimensions(true) : read_dimensions(false);

  uint64_t span = (static_cast<uint64_t>(last) + 1) * bytes;
  // Below an eighth of the limit, no type can exceed it.
  if (static_cast<uint64_t>(dense | last) >= kMaxSize / 8) [[unlikely]] {
    if (((dense - 1) | last | (span - 1)) >= kMaxSize) refuse(Fault::kExtent, tensor);
  }
  is_output = written;
  strides_descend = descends;
  count = dense;
  span_bytes = static_cast<int64_t>(span);
  uint64_t alignment = bytes;
  if (empty) [[unlikely]] {
    count = span_bytes = 0;
    span = 0;
    alignment = 1;
    for (int d = 0; d < dimensions; ++d) stride[d] = 0;
  }

  const uintptr_t address = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  data = reinterpret_cast<char*>(address);
  if (address < tensor.byte_offset) refuse(Fault::kAddress, tensor);
  if (address + span < span) refuse(Fault::kAddress, tensor);
  if ((address & (alignment - 1)) != 0) refuse(Fault::kAlignment, tensor);
}

/// What the readers of each operation use to add tensors to a call, one for each call. A reader
/// that has seen `tensor->ndim` passes it as kRank, and gets the same checks with their loops
/// unrolled.
class OperandReader {
 public:
  explicit OperandReader(Call& call) : call_(call) {}

  /// Whether all are there, with this rank.
  template <class... Tensors>
  static bool have_rank(int rank, const Tensors*... tensors) {
    return ((tensors != nullptr && tensors->ndim == rank) && ...);
  }

  template <int kRank = kAnyRank>
  const Operand& input(const char* name, const rocd_tensor* tensor) {
    return add<kRank>(name, tensor, false);
  }

  template <int kRank = kAnyRank>
  const Operand& output(const char* name, const rocd_tensor* tensor) {
    return add<kRank>(name, tensor, true);
  }

  template <int kRank = kAnyRank>
  [[gnu::always_inline]] const Operand& add(const char* name, const rocd_tensor* tensor,
                                            bool is_output) {
    const int index = count_++;
    if constexpr (kRank == kAnyRank) {
      place_any_rank(call_, index, name, tensor, is_output);
    } else {
      place<kRank>(call_, index, name, *tensor, is_output);
    }
    return call_.operands_[index];
  }

 private:
  template <int kRank>
  [[gnu::always_inline]] static void place(Call& call, int index, const char* name,
                                           const rocd_tensor& tensor, bool is_output) {
    check_device(call, index, name, tensor.device);
    Operand& operand = call.operands_[index];
    operand.read<kRank>(name, tensor, is_output);
    if (is_output && operand.count > 0) call.has_work = true;
    if (tensor.data == nullptr) [[unlikely]] {
      const bool is_followed =
          call.purpose == Purpose::kRun || (call.purpose == Purpose::kSave && !is_output);
      if (operand.count > 0 && is_followed) refuse_null_data(operand);
      if (operand.count > 0) operand.data = placeholder(index, tensor.byte_offset);
    }
    call.count_ = index + 1;

    if (is_output && !operand.strides_descend) call.may_overlap_ = true;
    for (int i = 0; i < index; ++i) {
      const Operand& earlier = call.operands_[i];
      if ((is_output || earlier.is_output) && spans_meet(operand, earlier))
        call.may_overlap_ = true;
    }
  }

  [[gnu::always_inline]] static void check_device(Call& call, int index, const char* name,
                                                  const rocd_device& device) {
    // Stored and compared as one word: loading what was just stored in halves would stall.
    auto own = std::bit_cast<uint64_t>(device);
    if (index > 0 && own == std::bit_cast<uint64_t>(call.device)) [[likely]]
      return;
    if (device.type == ROCD_DEVICE_CPU) {
      own = std::bit_cast<uint64_t>(rocd_device{ROCD_DEVICE_CPU, 0});
    } else if (device.type != ROCD_DEVICE_ROCM) {
      refuse_device_type(name, device.type);
    }
    if (index == 0) {
      std::memcpy(&call.device, &own, sizeof own);
    } else if (own != std::bit_cast<uint64_t>(call.device)) {
      refuse_second_device(call, name, std::bit_cast<rocd_device>(own));
    }
  }

  /// Stands for the NULL data of a planned call: aligned, and apart from all other operands.
  static char* placeholder(uintptr_t index, uint64_t byte_offset) {
    constexpr uintptr_t kAboveUserSpace = uintptr_t{1} << 62;
    return reinterpret_cast<char*>(kAboveUserSpace + (index << 57) + byte_offset);
  }

  [[gnu::noinline]] static void place_any_rank(Call& call, int index, const char* name,
                                               const rocd_tensor* tensor, bool is_output);
  [[noreturn, gnu::cold]] static void refuse_null_data(const Operand& operand);
  [[noreturn, gnu::cold]] static void refuse_device_type(const char* name, int32_t type);
  [[noreturn, gnu::cold]] static void refuse_second_device(const Call& call, const char* name,
                                                           rocd_device device);

  Call& call_;
  int count_ = 0;
};

}  // namespace rocd::impl
