#include "providers/builtin_code.hpp"

#include <algorithm>
#include <array>
#include <cstring>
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

std::span<void* const> resident_kernels(const Hip& hip, const std::string& identity,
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
  std::unique_ptr<ResidentModule>& kept = modules[{identity, device, names.data()}];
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

std::vector<FoundFile> find_builtin_code(Loader& loader) {
  return loader.find({[](std::string_view name) {
                        return name.starts_with(kBuiltinCodePrefix) && name.ends_with(".hsaco");
                      },
                      [](const ElfFile& elf) { return elf.exports(gpu::kInterfaceSymbol); }});
}

gpu::Interface interface_of(const ElfFile& elf) {
  const std::string bytes = elf.exported_bytes(gpu::kInterfaceSymbol).value_or("");
  gpu::Interface interface{};
  std::memcpy(&interface, bytes.data(), std::min(bytes.size(), sizeof interface));
  return interface;
}

bool is_current(const gpu::Interface& interface) {
  const int32_t wave = interface.target.wave;
  return interface.version == gpu::kInterfaceVersion && (wave == 32 || wave == 64);
}

void* builtin_kernel(const Hip& hip, const FoundFile& file, const gpu::EntryPoint& entry) {
#define ROCD_SYMBOL(module, X) "rocd_code_" #module,
  constexpr const char* kSymbols[] = {ROCD_GPU_MODULES(ROCD_SYMBOL, )};
#undef ROCD_SYMBOL
  static constexpr auto kNames = [] {
    std::array<const char*, std::size(gpu::kEntryPoints)> names{};
    std::ranges::transform(gpu::kEntryPoints, names.begin(), &gpu::EntryPoint::name);
    return names;
  }();
  const auto module_of = [](const gpu::EntryPoint& each) { return row_of(each.kernel).module; };
  const gpu::Module module = module_of(entry);
  const auto siblings = std::ranges::equal_range(gpu::kEntryPoints, module, {}, module_of);

  const OpenFile opened(file.path);
  if (opened.status().identity() != file.elf->identity()) {
    throw Declined({"file_changed", text("{} changed after it was inspected", file.path),
                    "Create a new context"});
  }
  constexpr const char* kFix = "Run `rocm-dispatch doctor`";
  const auto read_image = [&] {
    const char* symbol = kSymbols[static_cast<int>(module)];
    if (auto image = file.elf->exported_bytes(symbol, opened.status().size)) return *image;
    throw Declined({"code_object_refused", text("{} lacks {}", file.path, symbol), kFix});
  };
  const auto names =
      std::span(kNames).subspan(siblings.data() - gpu::kEntryPoints, siblings.size());
  return resident_kernels(hip, file.elf->identity(), read_image, file.path, names,
                          kFix)[&entry - siblings.data()];
}

}  // namespace rocd::impl
