// What each release gets right.
#pragma once

#include "ops/problem.hpp"
#include "support/reason.hpp"
#include "support/version.hpp"

namespace rocd::impl::bitsandbytes {

enum class Product { kNone, kMatrixVector, kFused };

/// What the releases from `first` on, up to the next row of the table, get right.
struct Release {
  Version first;
  int64_t min_block_wave32;
  int64_t min_block_wave64;
  Product product;
};

inline constexpr Version kFirstUnknown{0, 51, 0};

const Release& release_of(const Version& version);

/// Whether this release computes the problem right on a GPU of this wave size. It checks nothing
/// itself: what it cannot do it skips silently, gets wrong, or exits on.
bool within_limits(const Problem& problem, const Version& version, int wave_size, Why why);

}  // namespace rocd::impl::bitsandbytes
