// Decides whether loading a file would work, and would leave the process sound.
#pragma once

#include <functional>

#include "loader/closure.hpp"

namespace rocd::impl {

/// `choose_hip` is called only for a file that needs a HIP runtime in a process without one.
LoadPlan make_plan(const Surroundings& surroundings, const FoundFile& file,
                   const std::function<HipChoice()>& choose_hip);

Reason two_hip_runtimes(const std::vector<const LoadedObject*>& runtimes);

}  // namespace rocd::impl
