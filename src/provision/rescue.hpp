#pragma once

#include "provision/store.hpp"

namespace rocd::impl::provision {

/// Before `staged` replaces the entry of its manifest's name, saves what a user may have put there.
/// With `keep_added`, added files go into the new entry. All else is copied to `set_aside`.
void rescue_files(const Store& store, const std::string& staged, const Manifest& manifest,
                  bool keep_added, Console& console);

}  // namespace rocd::impl::provision
