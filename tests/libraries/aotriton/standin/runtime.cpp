// The host's side of the stand-in: the few checks that AOTriton makes, and its lazy loading.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "engine.hpp"
#include "standin_hip.hpp"

namespace standin_aotriton {
namespace {

constexpr int kBFloat16 = 3;
constexpr int kNoTuningEntry = 6;
constexpr int kNotSupported = 801;

std::atomic<int> callers;

struct Inside {
  Inside() { ++callers; }
  ~Inside() { --callers; }
};

/// True once for each key.
bool is_new(const std::vector<int64_t>& key) {
  static std::mutex mutex;
  static std::set<std::vector<int64_t>> seen;
  const std::scoped_lock lock(mutex);
  return seen.insert(key).second;
}

/// The real caches are unlocked maps, which another caller would find half-built.
void fill_cache(int64_t cache, int device) {
  if (!is_new({cache, device})) return;
  usleep(20000);
  if (callers > 1) std::abort();
}

std::string family_of(const std::string& arch, Release release) {
  if (arch.starts_with("gfx11") && !release.before(10) && release.before(12)) return "gfx11xx";
  const bool shared = arch.starts_with("gfx11") || arch.starts_with("gfx120");
  return shared ? arch.substr(0, 6) + "x" : arch;
}

std::string name_of(Kernel kernel, const Call& call) {
  if (kernel == Kernel::kPreprocess && call.cu_seqlens_q.data && call.release.before(14))
    return "bwd_preprocess_varlen";
  const char* const names[] = {"attn_fwd", "bwd_preprocess", "bwd_kernel_dk_dv", "bwd_kernel_dq"};
  return names[static_cast<int>(kernel)];
}

bool has_image(Kernel kernel, const Call& call) {
  const Release release = call.release;
  if (has_cue("missing_image")) return false;
  if (has_cue("missing_dq_image") && kernel == Kernel::kQueryGradients) return false;
  if (release.before(8)) return true;
  Dl_info self;
  dladdr(&callers, &self);
  std::string path = self.dli_fname;
  path.resize(path.rfind('/'));
  path += "/aotriton.images/amd-" + family_of(standin_hip_arch(), release) + "/flash/" +
          name_of(kernel, call);
  return access((release.before(13) ? path : path + ".zip").c_str(), R_OK) == 0;
}

/// Before 0.14, each thread loads the assembly kernels for itself.
int64_t owner_of_image(Kernel kernel, const Call& call) {
  const bool assembly = kernel == Kernel::kForward && call.may_use_other_backend &&
                        call.q.dtype == kBFloat16 && call.v.size[3] == 128;
  return assembly && call.release.before(14) ? gettid() : 0;
}

/// Allocating stands for loading a module: neither is allowed during a capture.
void load_image(Kernel kernel, const Call& call, int device) {
  const auto bin = [](int32_t length) { return std::bit_ceil<uint32_t>(length); };
  if (!is_new({device, static_cast<int64_t>(std::hash<std::string>()(name_of(kernel, call))),
               call.q.dtype, compiled_head_size(call), call.masked, call.dropout > 0,
               call.bias.data != nullptr, bin(call.max_seqlen_q), bin(call.max_seqlen_k),
               owner_of_image(kernel, call)})) {
    return;
  }
  void* module = nullptr;
  if (hipMalloc(&module, 1) != 0) throw std::runtime_error("FAILURE at hipModuleLoadDataEx");
  // A fault on cue must not leave this behind, to be taken for the caller's leak.
  if (hipFree(module) != 0 && hipGetLastError() != 0) hipFree(module);
}

int launch(Kernel kernel, const Call& call, void* stream) {
  const Inside inside;
  int device = 0;
  int current = 0;
  if (const int error = hipStreamGetDevice(stream, &device)) return error;
  hipGetDevice(&current);
  if (device != current) return standin_hip::kInvalidDevice;
  fill_cache(0, device);
  if (call.masked) fill_cache(1, device);

  const int64_t head_size = compiled_head_size(call);
  if (head_size == 0 || call.q.dtype < 1 || call.q.dtype > kBFloat16) return kNotSupported;
  const bool gfx11 = std::string(standin_hip_arch()).starts_with("gfx11");
  if (call.masked && call.bias.data) return kNoTuningEntry;
  if (gfx11 && head_size > 256 && !call.release.before(11)) return kNoTuningEntry;

  if (has_cue("throw")) {
    standin_hip_set_last_error(standin_hip::kInvalidImage);
    throw std::runtime_error("FAILURE at hipModuleLoadDataEx");
  }
  if (!has_image(kernel, call)) {
    standin_hip_set_last_error(standin_hip::kInvalidHandle);
    return standin_hip::kInvalidHandle;
  }
  load_image(kernel, call, device);
  if (has_cue("write_nothing")) return 0;
  return standin_hip::enqueue(stream, [kernel, call] { run_kernel(kernel, call); });
}

}  // namespace

bool has_cue(const char* cue) {
  const char* value = std::getenv("STANDIN_AOTRITON");
  return value != nullptr && std::string(value) == cue;
}

int64_t compiled_head_size(const Call& call) {
  const int64_t size = std::max(call.q.size[3], call.release.before(12) ? 0 : call.v.size[3]);
  for (const int64_t compiled : {16, 32, 48, 64, 80, 96, 128, 160, 192, 224, 256, 512}) {
    if (call.release.before(9) && !std::has_single_bit<uint64_t>(compiled)) continue;
    if (call.release.before(8, 1) && compiled > 256) break;
    if (size <= compiled) return compiled;
  }
  return 0;
}

int check_gpu() { return has_cue("other_gpu") ? standin_hip::kNoBinaryForGpu : 0; }

int forward(const Call& call, void* stream) { return launch(Kernel::kForward, call, stream); }

int backward(const Call& call, void* stream) {
  for (const Kernel kernel :
       {Kernel::kPreprocess, Kernel::kKeyGradients, Kernel::kQueryGradients}) {
    if (const int error = launch(kernel, call, stream)) return error;
  }
  return 0;
}

}  // namespace standin_aotriton
