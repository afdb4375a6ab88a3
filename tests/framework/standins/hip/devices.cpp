// The GPUs of the made-up machine, and their properties.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "platform/arch.hpp"
#include "platform/fork.hpp"
#include "platform/sysfs.hpp"
#include "runtime.hpp"
#include "support/version.hpp"

namespace standin_hip {
namespace {

using namespace rocd::impl;

constexpr int kSharedBytes = 64 << 10;
constexpr int kMostThreads = 1024;

std::string own_path() {
  Dl_info info = {};
  char path[PATH_MAX];
  const bool found = dladdr(&kSharedBytes, &info) != 0 && realpath(info.dli_fname, path) != nullptr;
  return found ? path : "";
}

/// An installed copy reports the version in its name, so one build serves as 7.0 and as 7.14.
Version own_version() {
  const std::string path = own_path();
  const std::size_t suffix = path.rfind(".so.");
  const bool has_minor = suffix != std::string::npos && path.rfind('.') > suffix + 3;
  const auto named = has_minor ? Version::parse(path.substr(suffix + 4)) : std::nullopt;
  return named && named->major == major_version() ? *named : *Version::parse(built_version());
}

std::string find_sysroot() {
  if (const auto root = environment_variable("ROCM_DISPATCH_SYSROOT")) return *root;
  for (std::string path = own_path(); !path.empty(); path.resize(path.rfind('/'))) {
    if (access((path + "/sys/class").c_str(), F_OK) == 0) return path;
  }
  return "";
}

bool is_of_another_major(const Gpu& gpu) {
  const auto presented = GfxVersion::of_processor(gpu.target.processor);
  return presented && presented->major != GfxVersion::of_processor(gpu.physical_arch)->major;
}

std::vector<Gpu> enumerate() {
  const std::string sysroot = find_sysroot();
  if (sysroot.empty()) return {};
  Machine machine = detect_machine({.sysroot = sysroot});
  // Under WSL only Windows knows the GPUs. The harness keeps them out of the library's sight.
  if (machine.wsl) machine = detect_machine({.sysroot = sysroot + "/windows"});
  for (const Reason& finding : machine.findings) {
    if (finding.code == "override_malformed") return {};
  }
  if (own_version() >= Version{7, 13} && std::ranges::any_of(machine.gpus, is_of_another_major)) {
    return {};
  }
  const auto order = environment_variable("STANDIN_HIP_ORDER");
  if (!order) return machine.gpus;
  std::vector<Gpu> ordered;
  for (const std::string& entry : split(*order, ',')) {
    const auto index = parse_unsigned(entry);
    if (index && *index < machine.gpus.size()) ordered.push_back(machine.gpus[*index]);
  }
  return ordered;
}

/// As with the real driver, a forked child inherits the descriptor but not the mapping.
void open_driver() {
  constexpr std::size_t kPage = 4096;
  const int driver = open((find_sysroot() + "/dev/kfd").c_str(), O_RDONLY | O_CLOEXEC);
  void* page = mmap(nullptr, kPage, PROT_NONE, MAP_SHARED, driver, 0);
  if (page != MAP_FAILED) madvise(page, kPage, MADV_DONTFORK);
}

struct Devices {
  Devices() {
    if (!gpus.empty()) open_driver();
  }

  uint64_t generation = fork_generation();
  std::vector<Gpu> gpus = enumerate();
};

/// On RDNA, HIP counts workgroup processors, each of two compute units.
int multiprocessors(const Gpu& gpu) {
  const bool paired = gpu.wave_size == 32 && !gpu.target.processor.starts_with("gfx125") &&
                      environment_variable("GPU_ENABLE_WGP_MODE") != "0";
  return gpu.compute_units / (paired ? 2 : 1);
}

int integrated(const Gpu& gpu) { return int{gpu.integrated && own_version() >= Version{6, 2}}; }

struct Layout {
  std::size_t size, arch, memory, shared, wave, threads, multiprocessors, integrated;
};

void write_properties(void* properties, int device, const Layout& at) {
  const Gpu& gpu = gpu_at(device);
  require(properties != nullptr);
  char* bytes = static_cast<char*>(std::memset(properties, 0, at.size));
  const auto put = [&](std::size_t offset, auto value) {
    std::memcpy(bytes + offset, &value, sizeof value);
  };
  gpu.name.copy(bytes, 255);
  gpu.target.str().copy(bytes + at.arch, 255);
  put(at.memory, gpu.memory_bytes);
  put(at.shared, std::size_t{kSharedBytes});
  put(at.wave, gpu.wave_size);
  put(at.threads, kMostThreads);
  put(at.multiprocessors, multiprocessors(gpu));
  put(at.integrated, integrated(gpu));
}

}  // namespace

const std::vector<Gpu>& gpus() {
  const Devices& devices = immortal<Devices>();
  if (devices.generation != fork_generation()) die("used in a child forked after it started");
  return devices.gpus;
}

const Gpu& gpu_at(int device) {
  require(!gpus().empty(), kNoDevice);
  require(device >= 0 && static_cast<std::size_t>(device) < gpus().size(), kInvalidDevice);
  return gpus()[static_cast<std::size_t>(device)];
}

int& current_device() {
  thread_local int device = 0;
  gpu_at(device);
  return device;
}

}  // namespace standin_hip

using namespace standin_hip;

int hipInit(unsigned flags) {
  return call(__func__, [&] {
    require(flags == 0);
    require(!gpus().empty(), major_version() == 5 ? kInvalidDevice : kNoDevice);
  });
}

int hipRuntimeGetVersion(int* version) {
  return call(__func__, [&] {
    gpus();  // Even this starts the runtime.
    const Version own = own_version();
    *version = own.major * 10'000'000 + own.minor * 100'000 + own.patch;
  });
}

int hipGetDeviceCount(int* count) {
  return call(__func__, [&] {
    *count = static_cast<int>(gpus().size());
    require(*count > 0, kNoDevice);
  });
}

int hipGetDevice(int* device) {
  return call(__func__, [&] { *device = current_device(); });
}

int hipSetDevice(int device) {
  return call(__func__, [&] {
    gpu_at(device);
    current_device() = device;
  });
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  return call(__func__, [&] {
    const Gpu& gpu = gpu_at(device);
    const std::map<int, int> attributes = {
        {16, integrated(gpu)},                              // Integrated
        {56, kMostThreads},                                 // MaxThreadsPerBlock
        {63, multiprocessors(gpu)},                         // MultiprocessorCount
        {65, int{gpu.target.xnack == TargetFeature::kOn}},  // PageableMemoryAccess
        {74, kSharedBytes},                                 // MaxSharedMemoryPerBlock
        {87, gpu.wave_size},                                // WarpSize
    };
    require(attributes.contains(attribute));
    *value = attributes.at(attribute);
  });
}

int hipDeviceGetPCIBusId(char* address, int size, int device) {
  return call(__func__, [&] {
    std::string own = gpu_at(device).pci_address;
    if (own_version() < Version{6, 2}) own.back() = '0';
    require(size > static_cast<int>(own.size()));
    std::memcpy(address, own.c_str(), own.size() + 1);
  });
}

int hipGetDeviceProperties(void* properties, int device) {
  return call(__func__, [&] {
    write_properties(properties, device, {792, 396, 256, 264, 276, 280, 336, 652});
  });
}

int hipGetDevicePropertiesR0600(void* properties, int device) {
  return call(__func__, [&] {
    write_properties(properties, device, {1472, 1160, 288, 296, 308, 320, 388, 396});
  });
}

const char* standin_hip_arch() {
  const Lock lock;
  return gpus().empty() ? "" : gpu_at(current_device()).target.processor.c_str();
}
