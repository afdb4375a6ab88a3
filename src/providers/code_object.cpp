#include "providers/code_object.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

struct ResidentModule {
  std::string image;  ///< HIP may go on reading it.
  std::vector<void*> kernels;
};

std::vector<void*> load_module(const Hip& hip, const std::string& image,
                               std::span<const char* const> names) {
  void* module = nullptr;
  std::vector<void*> kernels(names.size());
  try {
    hip.check(hip.hipModuleLoadData(&module, image.data()), "loading the kernels");
    for (std::size_t i = 0; i < names.size(); ++i) {
      hip.check(hip.hipModuleGetFunction(&kernels[i], module, names[i]), names[i]);
    }
  } catch (...) {
    if (module && hip.hipModuleUnload(module) != hip::kSuccess) hip.hipGetLastError();
    throw;
  }
  return kernels;
}

}  // namespace

std::span<void* const> resident_kernels(const Hip& hip, const OpenFile& file,
                                        const std::function<std::string()>& read_image,
                                        const std::string& path, std::span<const char* const> names,
                                        const char* fix) {
  // The names are part of it, so that a file in another's place cannot pass for that one.
  using Key = std::tuple<std::string, int, const char* const*>;
  static std::mutex mutex;
  static auto& modules = *new std::map<Key, std::unique_ptr<ResidentModule>>;

  int device = 0;
  hip.check(hip.hipGetDevice(&device), "asking for the current GPU");
  const std::scoped_lock lock(mutex);
  std::unique_ptr<ResidentModule>& kept = modules[{file.status().identity(), device, names.data()}];
  if (kept) return kept->kernels;

  auto module = std::make_unique<ResidentModule>(ResidentModule{read_image()});
  try {
    module->kernels = load_module(hip, module->image, names);
  } catch (const Error& error) {
    if (error.status() == ROCD_OUT_OF_MEMORY) throw;
    throw Declined({"code_object_refused", text("HIP refuses {}: {}", path, error.what()), fix});
  }
  kept = std::move(module);
  return kept->kernels;
}

}  // namespace rocd::impl
