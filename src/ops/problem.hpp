// Names and derived facts of a validated problem. The problem itself is the plug-in ABI's struct.
#pragma once

#include <cstdint>
#include <iterator>
#include <string>

#include "ops/operation_list.hpp"
#include "ops/types.hpp"

namespace rocd::impl {

using Problem = rocd_problem;

#define ROCD_NUMBER(op, name, Args) op,
inline constexpr rocd_op kOps[] = {ROCD_OPERATIONS(ROCD_NUMBER)};
#undef ROCD_NUMBER

/// The size of a table indexed by operation.
inline constexpr rocd_op kOpLimit = kOps[std::size(kOps) - 1] + 1;
static_assert(kOpLimit == std::size(kOps) + 1, "operations are numbered from 1, with no gaps");

constexpr bool is_op(rocd_op op) { return op >= kOps[0] && op < kOpLimit; }

const char* op_name(rocd_op op);  ///< "attention_forward", as in case files.
std::string feature_names(uint32_t features);

bool is_defined(rocd_op op, rocd_type type);

/// One line for logs and messages: "gemm f32, batch 1, M 64, N 32, K 16".
std::string summary(const Problem& problem);

std::string device_name(rocd_device device);  ///< "cpu" or "gpu:0"

}  // namespace rocd::impl
