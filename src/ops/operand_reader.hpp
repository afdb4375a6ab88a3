// Reading a caller's tensor. Every call pays for this, so it is inline, and only the wording of
// its errors is not.
#pragma once

#include <bit>

#include "ops/call.hpp"
#include "ops/overlap.hpp"

namespace rocd::impl {

template <int kRank>
[[gnu::always_inline]] inline void Operand::read(const char* argument, const rocd_tensor& tensor) {
  const int dimensions = kRank == kAnyRank ? tensor.ndim : kRank;
  const int64_t* const sizes = tensor.shape;
  const int64_t* const steps = tensor.strides;
  const unsigned bits = tensor.dtype.bits;
  name = argument;
  dtype = tensor.dtype;
  rank = dimensions;
  if (dimensions < 0 || dimensions > ROCD_MAX_RANK) refuse(Fault::kRank, tensor);
  if (dimensions > 0 && sizes == nullptr) refuse(Fault::kNoShape, tensor);
  if (tensor.dtype.lanes != 1 || (bits & (bits - 1)) != 0 || (bits & (8 | 16 | 32 | 64)) == 0) {
    refuse(Fault::kType, tensor);
  }

  int64_t dense = 1;  // Sizes of 0 count as 1, so that the others cannot overflow unseen.
  int64_t last = 0;
  bool empty = false;
  bool descends = true;
  for (int d = dimensions - 1; d >= 0; --d) {
    const int64_t size = sizes[d];
    shape[d] = size;
    if (size <= 1) {
      stride[d] = 0;
      if (size == 1) [[likely]]
        continue;
      if (size < 0) refuse(Fault::kExtent, tensor);
      empty = true;
      continue;
    }
    const int64_t step = steps != nullptr ? steps[d] : dense;
    stride[d] = step;
    if (step <= last) {
      if (step < 0) refuse(Fault::kExtent, tensor);
      descends = false;
    }
    int64_t reach = 0;
    if (__builtin_mul_overflow(dense, size, &dense) ||
        __builtin_mul_overflow(step, size - 1, &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      refuse(Fault::kExtent, tensor);
    }
  }
  const uint64_t bytes = bits / 8;
  uint64_t span = (static_cast<uint64_t>(last) + 1) * bytes;
  if (((dense - 1) | last | (span - 1)) >= kMaxSize) refuse(Fault::kExtent, tensor);
  if (empty) [[unlikely]] {
    dense = 0;
    span = 0;
    for (int d = 0; d < dimensions; ++d) stride[d] = 0;
  }
  count = dense;
  span_bytes = static_cast<int64_t>(span);
  strides_descend = descends;

  uintptr_t address = 0;
  uintptr_t end = 0;
  if (__builtin_add_overflow(reinterpret_cast<uintptr_t>(tensor.data), tensor.byte_offset,
                             &address) ||
      __builtin_add_overflow(address, span, &end)) {
    refuse(Fault::kAddress, tensor);
  }
  if ((address & (bytes - 1)) != 0 && !empty) refuse(Fault::kAlignment, tensor);
  data = reinterpret_cast<char*>(address);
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

  /// Takes the latest operand out of the overlap check: it is not read, or is an output as well.
  void drop_latest() { call_.count_ = --count_; }

 private:
  template <int kRank>
  [[gnu::always_inline]] static void place(Call& call, int index, const char* name,
                                           const rocd_tensor& tensor, bool is_output) {
    check_device(call, index, name, tensor.device);
    Operand& operand = call.operands_[index];
    operand.read<kRank>(name, tensor);
    operand.is_output = is_output;
    if (is_output && operand.count > 0) call.has_work = true;
    if (tensor.data == nullptr) [[unlikely]] {
      if (operand.count > 0 && call.purpose_ == Purpose::kRun) refuse_null_data(operand);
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
                                                  rocd_device device) {
    const auto is_the_calls = [&] {
      return std::bit_cast<uint64_t>(device) == std::bit_cast<uint64_t>(call.device);
    };
    if (index > 0 && is_the_calls()) [[likely]]
      return;
    if (device.type == ROCD_DEVICE_CPU) {
      device.id = 0;
    } else if (device.type != ROCD_DEVICE_ROCM) {
      refuse_device_type(name, device.type);
    }
    if (index == 0) call.device = device;
    if (!is_the_calls()) refuse_second_device(call, name, device);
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
