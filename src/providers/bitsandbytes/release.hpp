// Which bitsandbytes a file is. It exports no version, so that is worked out from other signs.
#pragma once

#include <cstdint>
#include <optional>

#include "loader/loader.hpp"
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

const Release& release_of(const Version& version);

/// The package's version if that agrees with the exports; else the oldest that they allow.
Version identify(const FoundFile& file);

bool is_newer_than_known(const Version& version);

/// The HIP that it was built with: from the compiler's mark, else from the file name.
std::optional<Version> built_for_hip(const FoundFile& file);

/// Before clang 20, the built-in function that the fused product sums across lanes with takes only
/// integers, so the partial sums lose their fractions. ROCm has clang 20 from 7.0.
bool truncates_sums(const ElfFile& elf, const std::optional<Version>& runtime);

/// Higher is better: the runtime's own minor version, then the nearest below, then the nearest
/// above.
int closeness(const Version& built, const Version& runtime);

}  // namespace rocd::impl::bitsandbytes
