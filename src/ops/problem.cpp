#include "ops/problem.hpp"

#include <vector>

#include "support/text.hpp"

namespace rocd::impl {

const char* op_name(rocd_op op) {
  constexpr const char* kNames[] = {"attention_forward", "attention_backward", "gemm",
                                    "quantize_4bit",     "dequantize_4bit",    "matmul_4bit"};
  return is_op(op) ? kNames[op - kOps[0]] : "an unknown operation";
}

const char* type_name(rocd_type type) {
  constexpr const char* kNames[] = {"f64", "f32", "f16", "bf16"};
  return kNames[type];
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
                                    "a dropout offset on the device"};
  std::vector<std::string> names;
  for (std::size_t bit = 0; bit < std::size(kNames); ++bit) {
    if ((features >> bit & 1) != 0) names.emplace_back(kNames[bit]);
  }
  return join(names);
}

namespace {

std::string describe(const rocd_packed_4bit& weights) {
  return text("{} in blocks of {}", weights.format == ROCD_FORMAT_NF4 ? "nf4" : "fp4",
              weights.blocksize);
}

std::string sizes(const Problem& problem) {
  switch (problem.op) {
    case ROCD_OP_GEMM: {
      const auto& p = problem.as.gemm;
      return text("batch {}, M {}, N {}, K {}", p.batch[0] * p.batch[1], p.m, p.n, p.k);
    }
    case ROCD_OP_QUANTIZE_4BIT:
    case ROCD_OP_DEQUANTIZE_4BIT: {
      const auto& weights = problem.as.convert_4bit.weights;
      return text("{} values, {}", weights.count, describe(weights));
    }
    case ROCD_OP_MATMUL_4BIT: {
      const auto& p = problem.as.matmul_4bit;
      return text("M {}, N {}, K {}, {}", p.m, p.n, p.k, describe(p.weights));
    }
    default: {
      const auto& p = problem.as.attention;
      return text("B {}, Hq {}, Hk {}, Sq {}, Sk {}, D {}, Dv {}", p.batch, p.heads_q, p.heads_k,
                  p.seq_q, p.seq_k, p.dim, p.dim_v);
    }
  }
}

}  // namespace

std::string summary(const Problem& problem) {
  return text("{} {}, {}{}{}", op_name(problem.op), type_name(problem.type), sizes(problem),
              problem.features != 0 ? ", with " : "", feature_names(problem.features));
}

std::string device_name(rocd_device device) {
  if (device.type == ROCD_DEVICE_CPU) return "cpu";
  if (device.type == ROCD_DEVICE_ROCM) return text("gpu:{}", device.id);
  return text("a device of DLPack type {}", device.type);
}

}  // namespace rocd::impl
