#include "providers/builtin_code.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "providers/code_object.hpp"
#include "support/error.hpp"

namespace rocd::impl {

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
  return resident_kernels(hip, opened, read_image, file.path, names,
                          kFix)[&entry - siblings.data()];
}

}  // namespace rocd::impl
