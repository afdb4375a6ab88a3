// Input: the contents of the files below, with form feeds between.
#include "fuzz.hpp"
#include "platform/cpu.hpp"
#include "platform/kfd.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

constexpr const char* kNodes = "sys/class/kfd/kfd/topology/nodes";
constexpr const char* kNodeFiles[] = {"0/properties", "1/properties", "1/name",
                                      "1/mem_banks/0/properties", "2/properties"};
constexpr const char* kDeviceFiles[] = {"dev/dri/renderD128", "dev/dri/renderD129", "dev/kfd"};

struct File {
  std::filesystem::path path;
  std::string content;
};

std::vector<File> make_empty_files() {
  std::vector<File> files;
  for (const char* name : kNodeFiles) files.push_back({scratch_folder() / kNodes / name});
  for (const char* name : kDeviceFiles) files.push_back({scratch_folder() / name});
  for (const File& file : files) {
    std::filesystem::create_directories(file.path.parent_path());
    write_file(file.path, "");
  }
  return files;
}

void write_machine(std::string_view input) {
  static std::vector<File> files = make_empty_files();
  for (File& file : files) {
    const std::string_view content = take_until(input, '\f');
    if (content == file.content) continue;
    file.content = content;
    write_file(file.path, content);
  }
}

void check_gpu(const KfdGpu& node) {
  const Gpu& gpu = node.gpu;
  require(GfxVersion::of_processor(gpu.physical_arch) == node.hardware);
  require(!gpu.name.empty() && is_printable(gpu.name + gpu.physical_arch + gpu.pci_address));
  require(gpu.uuid == "GPU-XX" || gpu.uuid.size() == 20);
  require(gpu.compute_units >= 0);
  require(gpu.wave_size == 32 || gpu.wave_size == 64);
}

}  // namespace

bool test_input(std::string_view input) {
  require(KfdProperties(std::string(input) + "\nlast 42")["last"] == 42);
  require(parse_cpu_quota(input).value_or(1) >= 1);

  write_machine(input);
  Machine machine;
  const std::vector<KfdGpu> gpus = accessible_gpus(scratch_folder(), machine);
  int previous = -1;
  for (const KfdGpu& gpu : gpus) {
    require(gpu.node > previous && gpu.node <= 2);
    previous = gpu.node;
    if (gpu.hardware) check_gpu(gpu);
  }
  for (const Reason& finding : machine.findings) {
    require(!finding.code.empty() && !finding.fix.empty() && is_printable(sentence(finding)));
  }
  for (const std::string& step : machine.visibility_steps) require(is_printable(step));
  return !gpus.empty();
}

}  // namespace rocd::fuzz
