#pragma once

namespace rocd::impl {

/// From now on, the loaded library that holds `address` calls `replacement` where it would call the
/// function `name` of another library. Nothing else in the process is affected. Throws Declined.
void redirect_import(const void* address, const char* name, void* replacement);

}  // namespace rocd::impl
