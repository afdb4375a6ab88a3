#include "providers/attention_common/fixup_module.hpp"

#include "common/arithmetic.hpp"
#include "providers/attention_common/fixup_grid.hpp"
#include "providers/builtin_code.hpp"

namespace rocd::impl {

std::string fixups_name(std::string_view provider, std::string_view processor) {
  return text("{}-fixups-{}.co", provider, processor);
}

std::optional<std::string> find_fixups(Loader& loader, const std::string& name,
                                       const char* kernel) {
  const Wanted wanted = {[&](std::string_view file_name) { return file_name == name; }};
  for (const FoundFile& file : loader.find(wanted)) {
    if (file.elf && file.elf->exports(kernel)) return file.path;
  }
  return std::nullopt;
}

FixupModule::FixupModule(const Hip& hip, const std::string& path,
                         std::span<const char* const> names)
    : hip_(hip) {
  const OpenFile file(path);
  const auto read_whole = [&] { return file.read(0, file.status().size); };
  functions_ = resident_kernels(hip, file.status().identity(), read_whole, path, names,
                                "Reinstall rocm_dispatch");
}

void FixupModule::launch(std::size_t kernel, void* args, std::size_t bytes,
                         std::array<int64_t, 3> threads, void* stream) const {
  const std::array grid = {static_cast<unsigned>(ceil_div(threads[0], kFixupThreads)),
                           static_cast<unsigned>(threads[1]), static_cast<unsigned>(threads[2])};
  hip_.check(hip_.launch(functions_[kernel], grid, kFixupThreads, args, bytes, stream),
             "launch a fix-up kernel");
}

}  // namespace rocd::impl
