// Chooses the process's one HIP runtime, loading nothing.
#pragma once

#include <map>

#include "loader/closure.hpp"

namespace rocd::impl {

/// `failed` holds, by path, the runtimes that passed inspection and that dlopen then refused.
HipChoice make_hip_choice(const Surroundings& surroundings,
                          const std::map<std::string, Reason>& failed, const Log& log);

}  // namespace rocd::impl
