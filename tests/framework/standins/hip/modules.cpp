// Modules. A code object is checked but not run: a host build of the same kernel runs in its place.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "platform/arch.hpp"
#include "platform/sysfs.hpp"
#include "runtime.hpp"

namespace standin_hip {
namespace {

using namespace rocd::impl;
using Extent = std::array<uint32_t, 3>;
using Find = void* (*)(const char* name);
using Launch = int (*)(void* kernel, const uint32_t grid[3], const uint32_t block[3],
                       const void* arguments, std::size_t size);

constexpr uint16_t kAmdGpuMachine = 224;
constexpr std::size_t kMostArgumentBytes = 4096;

struct Module {
  int device = 0;
  std::string image;
};

struct Function {
  std::weak_ptr<Module> module;
  void* kernel = nullptr;
  Launch launch = nullptr;
  std::string fault;
};

struct Modules {
  Handles<Module> loaded{"modules"};
  Handles<Function> functions{"functions"};
};

Modules& modules() { return immortal<Modules>(); }

TargetId target_of(uint32_t flags) {
  constexpr TargetFeature kFeature[] = {TargetFeature::kAny, TargetFeature::kAny,
                                        TargetFeature::kOff, TargetFeature::kOn};
  return {std::string(processor_of_elf_machine(flags & 0xff)), kFeature[flags >> 10 & 3],
          kFeature[flags >> 8 & 3]};
}

/// Looks in PROCESSOR.so and in every NAME-PROCESSOR.so.
Function find_host_kernel(const std::string& processor, const char* name) {
  const std::string folder =
      environment_variable("STANDIN_HIP_HOST_KERNELS").value_or(STANDIN_HOST_KERNELS);
  for (const std::string& file : directory_entries(folder)) {
    if (!("-" + file).ends_with("-" + processor + ".so")) continue;
    void* library = dlopen(text("{}/{}", folder, file).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) die(dlerror());
    const auto find = reinterpret_cast<Find>(dlsym(library, "host_kernel_find"));
    const auto launch = reinterpret_cast<Launch>(dlsym(library, "host_kernel_launch"));
    if (find == nullptr || launch == nullptr) die(file + " lacks the host kernel entry points");
    if (void* kernel = find(name)) return {.kernel = kernel, .launch = launch};
  }
  return {};
}

std::string fault_of(std::string_view kernel) {
  for (const std::string& rule :
       split(environment_variable("STANDIN_HIP_KERNELS").value_or(""), ',')) {
    const std::vector<std::string> sides = split(rule, '=');
    if (sides.size() == 2 && kernel.find(sides[0]) != std::string_view::npos) return sides[1];
  }
  return "";
}

void run(const Function& function, Extent grid, const Extent& block,
         const std::vector<char>& bytes) {
  if (function.module.expired()) die("a kernel runs after its module was unloaded");
  if (function.fault == "nothing") return;
  if (function.fault == "crash") die("Memory access fault by GPU");
  if (function.fault == "fault") return standin_hip_fail_work(kIllegalAddress);
  while (function.fault == "hang") pause();
  if (function.fault == "partial" && grid[0] > 1) --grid[0];
  if (function.launch(function.kernel, grid.data(), block.data(), bytes.data(), bytes.size()) !=
      0) {
    standin_hip_fail_work(kLaunchFailure);
  }
}

void check_limits(const Extent& grid, const Extent& block, unsigned shared_bytes) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    require(grid[axis] > 0 && block[axis] > 0 && block[axis] <= 1024, kInvalidConfiguration);
    require(uint64_t{grid[axis]} * block[axis] <= UINT32_MAX, kInvalidConfiguration);
  }
  require(block[0] * block[1] * block[2] <= 1024, kInvalidConfiguration);
  require(shared_bytes <= 64 << 10);
}

/// From {buffer marker, buffer, size marker, &size, end marker}.
std::vector<char> copy_arguments(void** extra) {
  const auto marks = [&](int at, uintptr_t marker) {
    return reinterpret_cast<uintptr_t>(extra[at]) == marker;
  };
  require(extra != nullptr && marks(0, 1) && marks(2, 2) && marks(4, 3));
  const char* buffer = static_cast<const char*>(extra[1]);
  const std::size_t size = *static_cast<const std::size_t*>(extra[3]);
  require(size <= kMostArgumentBytes);
  return {buffer, buffer + size};
}

}  // namespace
}  // namespace standin_hip

using namespace standin_hip;

int hipModuleLoadData(void** module, const void* image) {
  return call(__func__, [&] {
    const int device = current_device();
    forbid_during_capture();
    require(image != nullptr);
    require(std::memcmp(image, ELFMAG, SELFMAG) == 0, kInvalidImage);
    Elf64_Ehdr header;
    std::memcpy(&header, image, sizeof header);
    require(header.e_machine == kAmdGpuMachine, kInvalidImage);
    const TargetId target = target_of(header.e_flags);
    const bool too_new = target.processor.ends_with("-generic") && major_version() < 7;
    require(!too_new && runs_on(target, gpu_at(device).target), kNoBinaryForGpu);
    const std::size_t size = header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize;
    *module = modules().loaded.add(
        std::make_shared<Module>(Module{device, {static_cast<const char*>(image), size}}));
  });
}

int hipModuleUnload(void* module) {
  return call(__func__, [&] { modules().loaded.remove(module); });
}

int hipModuleGetFunction(void** function, void* handle, const char* name) {
  return call(__func__, [&] {
    const auto module = modules().loaded.at(handle);
    // The code object must hold the kernel's descriptor too, or only the host build has it.
    require(module->image.find(text("{}.kd", name) + '\0') != std::string::npos, kNotFound);
    Function found = find_host_kernel(gpu_at(module->device).target.processor, name);
    require(found.kernel != nullptr, kNotFound);
    found.module = module;
    found.fault = fault_of(name);
    *function = modules().functions.add(std::make_shared<Function>(found));
  });
}

int hipModuleLaunchKernel(void* handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void* stream, void** arguments, void** extra) {
  return call(__func__, [&] {
    const auto function = modules().functions.at(handle);
    const auto module = function->module.lock();
    require(module != nullptr, kInvalidHandle);
    require(module->device == device_of_stream(stream), kInvalidDevice);
    require(arguments == nullptr);
    if (major_version() == 5 && is_captured(stream))
      die("HIP 5.2 leaves this kernel out of a graph");
    const Extent grid = {grid_x, grid_y, grid_z};
    const Extent block = {block_x, block_y, block_z};
    check_limits(grid, block, shared_bytes);
    submit(stream, [function, grid, block, bytes = copy_arguments(extra)] {
      run(*function, grid, block, bytes);
    });
  });
}
