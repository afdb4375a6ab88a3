#include "ops/problem.hpp"

#include <vector>

#include "ops/operation.hpp"
#include "support/text.hpp"

namespace rocd::impl {

const Operation& operation_of(rocd_op op) {
#define ROCD_ADDRESS(op, name, Args) &ops::name,
  constexpr const Operation* kOperations[] = {ROCD_OPERATIONS(ROCD_ADDRESS)};
#undef ROCD_ADDRESS
  return *kOperations[op - kOps[0]];
}

const char* op_name(rocd_op op) {
#define ROCD_NAME(op, name, Args) #name,
  constexpr const char* kNames[] = {ROCD_OPERATIONS(ROCD_NAME)};
#undef ROCD_NAME
  return is_op(op) ? kNames[op - kOps[0]] : "an unknown operation";
}

bool is_defined(rocd_op op, rocd_type type) {
  return (operation_of(op).types & ROCD_BIT(type)) != 0;
}

std::string feature_names(uint32_t features) {
  constexpr const char* kNames[] = {"deterministic results",
                                    "causal or window masks",
                                    "bias",
                                    "packed sequences",
                                    "seqlens_k",
                                    "a paged KV cache",
                                    "softcap",
                                    "sinks",
                                    "dropout",
                                    "nested scales",
                                    "a dropout offset on the device",
                                    "a format other than NF4 and FP4",
                                    "imported weights",
                                    "experts",
                                    "a group index",
                                    "a boolean mask",
                                    "ALiBi",
                                    "keys and values that need converting",
                                    "an f32 result from 16-bit operands",
                                    "heads above 512",
                                    "softcap in backward",
                                    "sinks in backward",
                                    "a window over pages"};
  std::vector<std::string> names;
  for (std::size_t bit = 0; bit < std::size(kNames); ++bit) {
    if ((features >> bit & 1) != 0) names.emplace_back(kNames[bit]);
  }
  return join(names);
}

std::string device_name(rocd_device device) {
  if (device.type == ROCD_DEVICE_CPU) return "cpu";
  if (device.type == ROCD_DEVICE_ROCM) return text("gpu:{}", device.id);
  return text("a device of DLPack type {}", device.type);
}

}  // namespace rocd::impl
