#pragma once

#include <memory>

#include "dispatch/probe/prober.hpp"
#include "dispatch/selection/inventory.hpp"

namespace rocd::impl {

/// Of the machine that this process runs on.
std::unique_ptr<Inventory> make_live_inventory(const Settings& settings, Loader& loader,
                                               Prober& prober);

}  // namespace rocd::impl
