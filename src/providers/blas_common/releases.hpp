// Which ROCm release a rocBLAS or hipBLASLt is from. A release goes by its HIP's version, which
// never stands still: ROCm 10.0 to 10.3 have HIP 7.15 to 7.18, and the last three one
// hipBLASLt 1.5.
#pragma once

#include "providers/provider.hpp"

namespace rocd::impl::blas {

/// What a file may be.
struct Releases {
  Version version;       ///< The library's own: the oldest, if there is a choice.
  Version first, bound;  ///< Of HIP: from `first`, and before `bound`.

  /// Whether one of them is from `since` on and before `until`.
  [[nodiscard]] bool meet(const Version& since, const Version& until) const {
    return first < until && since < bound;
  }
};

inline constexpr Version kNoBound{INT32_MAX};

// A wheel names a file by its major alone. A HIP runtime that came with it then tells the rest.
Releases releases_of_rocblas(const FoundFile& file, const HipChoice& hip);
Releases releases_of_hipblaslt(const FoundFile& file, const HipChoice& hip);

}  // namespace rocd::impl::blas
