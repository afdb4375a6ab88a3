
#include <algorithm>

#include "dispatch/probe/helper_process.hpp"
#include "dispatch/probe/records.hpp"
#include "dispatch/trial/known_answers.hpp"
#include "loader/files.hpp"
#include "providers/self_tested.hpp"

namespace rocd::impl {
namespace {

/// Libraries fail in every way when memory is short, and that says nothing about them.
constexpr std::size_t kMemoryToProbeIn = std::size_t{256} << 20;

/// Finds the host's GPU by its address, and makes it current.
void select_gpu(const Hip& hip, const ProbeRequest& request, Device& device) {
  const std::vector<Gpu> gpus = hip.gpus();
  const auto gpu = std::ranges::find(gpus, request.pci_address, &Gpu::pci_address);
  if (gpu == gpus.end() || gpu->target.str() != request.target) {
    fail(ROCD_NO_DEVICE, "it sees no {} at {}", request.target, request.pci_address);
  }
  device.id = {ROCD_DEVICE_ROCM, static_cast<int32_t>(gpu - gpus.begin())};
  device.arch = gpu->target.processor;
  device.gpu = *gpu;
  hip.check(hip.hipSetDevice(device.id.id), "select the GPU");
  std::size_t free = 0;
  std::size_t total = 0;
  hip.check(hip.hipMemGetInfo(&free, &total), "ask how much memory is free");
  if (free < kMemoryToProbeIn) {
    fail(ROCD_OUT_OF_MEMORY, "the GPU has {} MiB free, and the test needs {}", free >> 20,
         kMemoryToProbeIn >> 20);
  }
}

std::unique_ptr<Candidate> find_candidate(Loader& loader, const Device& device,
                                          const ProbeRequest& request) {
  for (const Provider* provider : providers()) {
    if (provider->name != nullptr && provider->name != request.provider) continue;
    for (auto& candidate : provider->discover(loader, device)) {
      if (candidate->provider != request.provider) continue;
      if (candidate->file.path != request.library.back()) continue;
      if (!candidate->rejection) return std::move(candidate);
      fail(ROCD_INTERNAL_ERROR, "it rejects the file: {}", candidate->rejection->message);
    }
  }
  fail(ROCD_INTERNAL_ERROR, "it does not find the file");
}

const TestedKernel& find_kernel(const Candidate& candidate, const std::string& name) {
  const auto kernels = candidate.tested_kernels();
  const auto found = std::ranges::find(kernels, name, &TestedKernel::name);
  if (found == kernels.end()) fail(ROCD_INTERNAL_ERROR, "it has no kernel {}", name);
  return *found;
}

void test_library(Loader& loader, const Device& device, const Hip* hip,
                  const ProbeRequest& request) {
  reply({"loading"});
  try {
    // Code objects, alone or in a folder, are for HIP to load.
    if (request.kernel.empty() && !is_directory(request.library.back()))
      load_exactly(request.library);
    // Neither is destroyed: the process ends next, and a library's clean-up is not under test.
    const Candidate& candidate = *find_candidate(loader, device, request).release();
    const Subject subject{candidate, *candidate.load(loader).release(), device, hip};
    if (request.kernel.empty()) {
      require_known_answers(subject, request.op);
    } else {
      require_known_answers(subject, find_kernel(candidate, request.kernel));
    }
    reply({"passed"});
  } catch (const Declined& declined) {
    const Reason& reason = declined.reason();
    reply({"failed", reason.code, reason.message, reason.fix});
  }
}

void serve(const ProbeRequest& request) {
  Settings settings{.sysroot = request.sysroot, .hermetic = true};
  if (!request.library.empty()) settings.lib_path = {request.library.back()};
  const Log log(ROCD_LOG_OFF);
  Loader loader(settings, log);
  const Hip* hip = nullptr;
  if (!request.runtime.empty()) {
    load_exactly(request.runtime);
    hip = &loader.hip();
  }
  if (request.lists_gpus && hip != nullptr) {
    for (const Gpu& gpu : hip->gpus()) reply(gpu_record(gpu));
    reply({"passed"});
    return;
  }
  Device device{{ROCD_DEVICE_CPU, 0}, request.target, detect_machine(settings).cpu, {}};
  if (hip != nullptr) select_gpu(*hip, request, device);
  test_library(loader, device, hip, request);
}

}  // namespace

void serve_probe(char** request) {
  try {
    serve(ProbeRequest::parse(request));
  } catch (const std::exception& error) {
    reply({"inconclusive", error.what()});
  }
}

}  // namespace rocd::impl
