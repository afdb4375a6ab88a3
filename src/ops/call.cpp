#include "ops/call.hpp"

#include "ops/lengths.hpp"
#include "ops/overlap.hpp"
#include "ops/sized_struct.hpp"

namespace rocd::impl {
namespace {

template <class Args>
const Args& as(const void* args) {
  return check_struct(static_cast<const Args*>(args), "args");
}

/// Stands for the NULL data of a planned call: aligned, and apart from all other operands.
char* placeholder(std::size_t operand, const char* byte_offset) {
  constexpr uintptr_t kAboveUserSpace = uintptr_t{1} << 62;
  return reinterpret_cast<char*>(kAboveUserSpace + (uintptr_t{operand} << 57) +
                                 reinterpret_cast<uintptr_t>(byte_offset));
}

}  // namespace

Call::Call(rocd_op op, const void* args, Purpose purpose) : purpose_(purpose) {
  problem.struct_size = sizeof(Problem);
  problem.op = op;
  problem.features = 0;
  switch (op) {
    case ROCD_OP_ATTENTION_FORWARD:
      read_attention_forward(as<rocd_attention_args>(args));
      break;
    case ROCD_OP_ATTENTION_BACKWARD:
      read_attention_backward(as<rocd_attention_backward_args>(args));
      break;
    case ROCD_OP_GEMM:
      read_gemm(as<rocd_gemm_args>(args));
      break;
    case ROCD_OP_QUANTIZE_4BIT:
      read_quantize(as<rocd_quantize_4bit_args>(args));
      break;
    case ROCD_OP_DEQUANTIZE_4BIT:
      read_dequantize(as<rocd_dequantize_4bit_args>(args));
      break;
    case ROCD_OP_MATMUL_4BIT:
      read_matmul_4bit(as<rocd_matmul_4bit_args>(args));
      break;
    default:
      fail(ROCD_INVALID_ARGUMENT, "op is {}; it must be a ROCD_OP_* value, from {} to {}", op,
           kOps[0], kOps[std::size(kOps) - 1]);
  }
  check_overlap();
  const bool has_lengths = (problem.features & (ROCD_FEATURE_PACKED | ROCD_FEATURE_LENGTHS)) != 0;
  if (has_lengths && purpose == Purpose::kRun && device.type == ROCD_DEVICE_CPU) {
    check_lengths(problem.as.attention);
  }
}

void Call::read_options(const rocd_call_options* given) {
  if (given == nullptr) return;
  options = check_struct(given, "options");
  check_bits(options.flags, ROCD_CALL_DETERMINISTIC | ROCD_CALL_NO_SCRATCH, "options.flags");
  if ((options.flags & ROCD_CALL_DETERMINISTIC) != 0) {
    problem.features |= ROCD_FEATURE_DETERMINISTIC;
  }
  if (options.provider != nullptr && options.provider[0] == '\0') options.provider = nullptr;

  const auto address = reinterpret_cast<uintptr_t>(options.workspace);
  if (address == 0 && options.workspace_bytes != 0) {
    fail(ROCD_INVALID_ARGUMENT, "options.workspace is NULL, but workspace_bytes is {}",
         options.workspace_bytes);
  }
  if (address % ROCD_WORKSPACE_ALIGNMENT != 0) {
    fail(ROCD_INVALID_ARGUMENT, "options.workspace is at {:#x}; it must be aligned to {} bytes",
         address, ROCD_WORKSPACE_ALIGNMENT);
  }
  if (address == 0) return;
  // It is written like any output, so it joins the overlap check.
  const auto size = static_cast<int64_t>(std::min<uint64_t>(options.workspace_bytes, INT64_MAX));
  Operand& workspace = operands_[count_++];
  workspace.read("options.workspace",
                 {.data = options.workspace, .ndim = 1, .dtype = kU8, .shape = &size});
  workspace.is_output = true;
}

void Call::check_overlap() const {
  for (const Operand& written : operands()) {
    if (!written.is_output) continue;
    if (overlaps_itself(written)) {
      fail(ROCD_INVALID_ARGUMENT, "{} overlaps itself: it has shape {} and strides {}",
           written.name, written.shape_text(), written.strides_text());
    }
    for (const Operand& other : operands()) {
      if (&other == &written || !overlap(written, other)) continue;
      fail(ROCD_INVALID_ARGUMENT, "{} ({} bytes at {}) overlaps {} ({} bytes at {})", written.name,
           written.span_bytes, static_cast<const void*>(written.data), other.name, other.span_bytes,
           static_cast<const void*>(other.data));
    }
  }
}

const Operand& OperandReader::add(const char* name, const rocd_tensor* tensor, bool is_output) {
  if (tensor == nullptr) fail(ROCD_INVALID_ARGUMENT, "{} is NULL", name);
  rocd_device device = tensor->device;
  if (device.type == ROCD_DEVICE_CPU) {
    device.id = 0;
  } else if (device.type != ROCD_DEVICE_ROCM) {
    fail(ROCD_INVALID_ARGUMENT,
         "{}.device.type is {}; it must be ROCD_DEVICE_CPU (1) or ROCD_DEVICE_ROCM (10)", name,
         device.type);
  }
  if (call_.count_ == 0) call_.device = device;
  if (device.type != call_.device.type || device.id != call_.device.id) {
    fail(ROCD_INVALID_ARGUMENT, "{} is on {}, but {} is on {}", name, device_name(device),
         call_.operands_[0].name, device_name(call_.device));
  }

  Operand& operand = call_.operands_[call_.count_++];
  operand.read(name, *tensor);
  operand.is_output = is_output;
  call_.has_work |= is_output && operand.count > 0;
  if (tensor->data == nullptr && operand.count > 0) {
    if (call_.purpose_ == Purpose::kRun) {
      fail(ROCD_INVALID_ARGUMENT, "{}.data is NULL, but its shape is {}", name,
           operand.shape_text());
    }
    operand.data = placeholder(call_.count_, operand.data);
  }
  return operand;
}

}  // namespace rocd::impl
