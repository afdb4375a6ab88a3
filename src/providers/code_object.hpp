#pragma once

#include <span>
#include <string>

#include "platform/hip.hpp"
#include "support/error.hpp"

namespace rocd::impl {

/// Loads one of our own code objects on the current device, for good, and looks up `names` into
/// `functions`. HIP may go on reading `image`. Throws Declined, or ROCD_OUT_OF_MEMORY.
inline void load_code_object(const Hip& hip, const std::string& path, const std::string& image,
                             std::span<const char* const> names, std::span<void*> functions,
                             const char* action, const char* fix) {
  void* module = nullptr;
  try {
    hip.check(hip.hipModuleLoadData(&module, image.data()), action);
    for (std::size_t i = 0; i < names.size(); ++i) {
      hip.check(hip.hipModuleGetFunction(&functions[i], module, names[i]), names[i]);
    }
  } catch (const Error& error) {
    if (module && hip.hipModuleUnload(module) != hip::kSuccess) hip.hipGetLastError();
    if (error.status() == ROCD_OUT_OF_MEMORY) throw;
    throw Declined({"code_object_refused", text("HIP refuses {}: {}", path, error.what()), fix});
  }
}

}  // namespace rocd::impl
