// Problems so alike that one provider is the fastest for all: the same types, head sizes, features
// and layout, and sizes between the same powers of two. It decides speed only. Whether a provider
// can serve is asked anew for each call.
#pragma once

#include "ops/problem.hpp"

namespace rocd::impl {

/// `threads` is 0 for a GPU. Keys are stored: if they change, so must kTuningFormat.
uint64_t class_key(const Problem& problem, int threads);

/// "gemm f32, 2 threads, batch 1, M 513-1024, N 33-64, K 2, b by columns"
std::string class_name(const Problem& problem, int threads);

}  // namespace rocd::impl
