#include "provision/this_machine.hpp"

#include <sys/utsname.h>

#include "platform/sysfs.hpp"
#include "providers/provider.hpp"

namespace rocd::impl::provision {
namespace {

std::string operating_system(const std::string& sysroot) {
  const auto lines = split(read_small_file(sysroot + "/etc/os-release").content, '\n');
  std::vector<std::string> words;
  for (const std::string_view key : {"ID=", "VERSION_ID="}) {
    for (const std::string& line : lines) {
      if (!line.starts_with(key)) continue;
      std::erase(words.emplace_back(trim(line.substr(key.size()))), '"');
    }
  }
  return join(words, "_");
}

}  // namespace

ThisMachine::ThisMachine(const Settings& settings)
    : sysroot_(settings.sysroot),
      log_(settings.log_level),
      loader_(settings, log_),
      machine_(detect_machine(settings)) {}

Target ThisMachine::target() {
  utsname system = {};
  uname(&system);
  Target target{field_text(system.machine), operating_system(sysroot_), hip().version};
  for (const Gpu& gpu : machine_.gpus) {
    const std::string& arch = gpu.target.processor;
    if (std::ranges::count(target.archs, arch) == 0) target.archs.push_back(arch);
  }
  return target;
}

std::vector<Verdict> ThisMachine::verdicts(const std::string& name) {
  std::vector<Verdict> verdicts;
  for (const Provider* provider : providers()) {
    if (provider->name == nullptr || provider->name != name) continue;
    for (std::size_t index = 0; index < machine_.gpus.size(); ++index) {
      const Gpu& gpu = machine_.gpus[index];
      const Device device{
          {ROCD_DEVICE_ROCM, static_cast<int32_t>(index)}, gpu.target.processor, machine_.cpu, gpu};
      for (const auto& candidate : provider->discover(loader_, device)) {
        verdicts.push_back({candidate->file.path, device.arch,
                            candidate->rejection ? sentence(*candidate->rejection) : ""});
      }
    }
  }
  return verdicts;
}

}  // namespace rocd::impl::provision
