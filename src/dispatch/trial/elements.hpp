// Elements of any type as doubles, for comparing results.
#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

namespace rocd::impl {

/// By rocd_type, and relative to the largest expected value. These catch a broken library, not a
/// slightly loose one.
inline constexpr double kTolerances[] = {1e-12, 1e-4, 4e-3, 2e-2};

/// Truncates, and flushes what would be subnormal in f16. An integer must not be negative.
uint64_t encode(double value, rocd_dtype dtype);

double decode(const unsigned char* element, rocd_dtype dtype);

}  // namespace rocd::impl
