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

std::span<void* const> builtin_kernels(const Hip& hip, const FoundFile& file) {
  static constexpr auto kNames = [] {
    std::array<const char*, std::size(gpu::kEntryPoints)> names{};
    std::ranges::transform(gpu::kEntryPoints, names.begin(), &gpu::EntryPoint::name);
    return names;
  }();
  const OpenFile opened(file.path);
  if (opened.status().identity() != file.elf->identity()) {
    throw Declined({"file_changed", text("{} changed after it was inspected", file.path),
                    "Create a new context"});
  }
  return resident_kernels(hip, opened, file.path, kNames, "Run `rocm-dispatch doctor`");
}

}  // namespace rocd::impl
