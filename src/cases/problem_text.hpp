// A problem in a few words: "gemm f16 M=16 N=4096 K=4096 trans_b".
#pragma once

#include "ops/call_spec.hpp"

namespace rocd::impl {

/// Whether it starts with an operation's name and a separator.
bool is_problem_text(std::string_view words);

/// Its tensors have no contents. Throws ROCD_INVALID_ARGUMENT.
CallSpec read_problem_text(std::string_view words, rocd_device device);

/// For a tensor without contents: random values of ordinary size, or indices that are in range. The
/// library must have accepted the call's shapes.
std::string invent_contents(CallSpec& call, const TensorSpec& tensor);

}  // namespace rocd::impl
