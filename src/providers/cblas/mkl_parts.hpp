#pragma once

#include "providers/provider.hpp"

namespace rocd::impl::cblas {

/// libmkl_rt opens the rest of MKL at the first call, and exits if a part is missing. Rejects the
/// candidate, unless it already is, if one would be. Otherwise adds the parts to its companions.
void check_mkl_parts(Candidate& candidate);

}  // namespace rocd::impl::cblas
