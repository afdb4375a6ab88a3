// The calls to dlopen and dlsym. loader.hpp declares those that other layers use.
#pragma once

#include "loader/process.hpp"

namespace rocd::impl {

/// A handle that keeps the object loaded. Throws Declined if it has been unloaded meanwhile.
void* open_loaded(const LoadedObject& object);

}  // namespace rocd::impl
