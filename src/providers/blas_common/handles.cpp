#include "providers/blas_common/handles.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <utility>

#include "loader/imports.hpp"
#include "providers/blas_common/hazards.hpp"
#include "providers/hip_guards.hpp"
#include "support/error.hpp"

namespace rocd::impl::blas {
namespace {

constexpr uint64_t kLargestRocblasWorkspace = uint64_t{128} << 20;

/// hipblasLtCreate zeroes its counters with hipMemset. While any stream of the process captures, in
/// whatever mode, that fails and invalidates the capture, and HIP offers no harmless way to find
/// out beforehand. So for as long as this exists, the thread's hipBLASLt zeroes on a stream apart.
class MemsetAside {
 public:
  MemsetAside(const Hip& hip, const void* hipblaslt) {
    runtime_ = &hip;
    redirect_import(hipblaslt, "hipMemset", reinterpret_cast<void*>(&replacement));
    require_success(hip, hip.hipStreamCreateWithFlags(&stream_, hip::kStreamNonBlocking),
                    "hipStreamCreateWithFlags");
  }

  ~MemsetAside() {
    const Hip& hip = *runtime_;
    const HipError waited = hip.hipStreamSynchronize(stream_);
    if ((waited | hip.hipStreamDestroy(std::exchange(stream_, nullptr))) != 0)
      hip.hipGetLastError();
  }

  MemsetAside(const MemsetAside&) = delete;
  MemsetAside& operator=(const MemsetAside&) = delete;

 private:
  static HipError replacement(void* to, int value, std::size_t bytes) {
    const Hip& hip = *runtime_;
    return stream_ != nullptr ? hip.hipMemsetAsync(to, value, bytes, stream_)
                              : hip.hipMemset(to, value, bytes);
  }

  static inline std::atomic<const Hip*> runtime_ = nullptr;  ///< A process has one, for good.
  static inline constinit thread_local void* stream_ = nullptr;
};

}  // namespace

void* HandleMaker::make(const Hip& hip) const {
  std::optional<MemsetAside> aside;
  if (fatal_bytes != 0) {
    const DeviceBuffer trial(hip, fatal_bytes, name);
    aside.emplace(hip, require_symbol(library, "hipblasLtCreate"));
  }
  void* handle = nullptr;
  require_success(hip, create(&handle), name);
  return handle;
}

uint64_t fatal_bytes_of_rocblas(int64_t hazards) {
  if ((hazards & kHandsOver) == 0) return 0;
  const char* given = std::getenv("ROCBLAS_DEVICE_MEMORY_SIZE");
  const uint64_t workspace = given ? std::strtoull(given, nullptr, 0) : kLargestRocblasWorkspace;
  return std::min(workspace, UINT64_MAX - kHipblasltHandleBytes) + kHipblasltHandleBytes;
}

}  // namespace rocd::impl::blas
