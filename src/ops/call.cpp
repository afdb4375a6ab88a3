#include "ops/call.hpp"

#include "ops/operand_reader.hpp"
#include "ops/overlap.hpp"
#include "ops/sized_struct.hpp"

namespace rocd::impl {
namespace {

[[noreturn, gnu::cold]] void refuse_overlap(const Operand& written, const Operand& other) {
  if (&written == &other) {
    reject("{} overlaps itself: it has shape {} and strides {}", written.name, written.shape_text(),
           written.strides_text());
  }
  reject("{} ({} bytes at {}) overlaps {} ({} bytes at {})", written.name, written.span_bytes,
         static_cast<const void*>(written.data), other.name, other.span_bytes,
         static_cast<const void*>(other.data));
}

}  // namespace

void Call::refuse_op(rocd_op op) {
  reject("op is {}; it must be a ROCD_OP_* value, from {} to {}", op, kOps[0],
         kOps[std::size(kOps) - 1]);
}

void Call::read_given_options(const rocd_call_options& given) {
  options = *InputStruct(&given, "options");
  check_bits(options.flags, ROCD_CALL_DETERMINISTIC | ROCD_CALL_NO_SCRATCH, "options.flags");
  if ((options.flags & ROCD_CALL_DETERMINISTIC) != 0) {
    problem.features |= ROCD_FEATURE_DETERMINISTIC;
  }
  if (options.provider != nullptr && options.provider[0] == '\0') options.provider = nullptr;

  const auto address = reinterpret_cast<uintptr_t>(options.workspace);
  if (address == 0 && options.workspace_bytes != 0) {
    reject("options.workspace is NULL, but workspace_bytes is {}", options.workspace_bytes);
  }
  if (address % ROCD_WORKSPACE_ALIGNMENT != 0) {
    reject("options.workspace is at {:#x}; it must be aligned to {} bytes", address,
           ROCD_WORKSPACE_ALIGNMENT);
  }
  if (address == 0) return;
  // It is written like any output, so it joins the overlap check.
  const auto size = static_cast<int64_t>(std::min<uint64_t>(options.workspace_bytes, INT64_MAX));
  Operand& workspace = operands_[count_++];
  workspace.read<1>("options.workspace",
                    {.data = options.workspace, .ndim = 1, .dtype = kU8.dtype, .shape = &size},
                    /*written=*/true);
  may_overlap_ = true;
}

void Call::check_overlap() const {
  for (const Operand& written : operands()) {
    if (!written.is_output) continue;
    if (!written.strides_descend && overlaps_itself(written)) refuse_overlap(written, written);
    for (const Operand& other : operands()) {
      if (&other != &written && &other != in_place && overlap(written, other))
        refuse_overlap(written, other);
    }
  }
}

void OperandReader::place_any_rank(Call& call, int index, const char* name,
                                   const rocd_tensor* tensor, bool is_output) {
  if (tensor == nullptr) reject("{} is NULL", name);
  place<kAnyRank>(call, index, name, *tensor, is_output);
}

void OperandReader::refuse_null_data(const Operand& operand) {
  reject("{}.data is NULL, but its shape is {}", operand.name, operand.shape_text());
}

void OperandReader::refuse_device_type(const char* name, int32_t type) {
  reject("{}.device.type is {}; it must be ROCD_DEVICE_CPU (1) or ROCD_DEVICE_ROCM (10)", name,
         type);
}

void OperandReader::refuse_second_device(const Call& call, const char* name, rocd_device device) {
  reject("{} is on {}, but {} is on {}", name, device_name(device), call.operands_[0].name,
         device_name(call.device));
}

}  // namespace rocd::impl
