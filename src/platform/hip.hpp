// The HIP runtime, majors 5 to 7, reached through dlsym.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "platform/machine.hpp"
#include "support/version.hpp"

namespace rocd::impl {

using HipError = int;

// Each entry point once: X(required, result, name, parameters). Handles and enums are declared by
// their representation, void* and int. An optional entry point is null where HIP lacks it.
// clang-format off
#define ROCD_HIP_FUNCTIONS(X)                                                                      \
  X(true, HipError, hipRuntimeGetVersion, (int*))                                                  \
  X(true, HipError, hipGetDeviceCount, (int*))                                                     \
  X(true, HipError, hipGetDevice, (int*))                                                          \
  X(true, HipError, hipSetDevice, (int))                                                           \
  X(true, HipError, hipDeviceSynchronize, ())                                                      \
  X(true, HipError, hipDeviceGetAttribute, (int*, int, int))                                       \
  X(true, HipError, hipDeviceGetPCIBusId, (char*, int, int))                                       \
  X(true, HipError, hipGetDeviceProperties, (void*, int))                                          \
  X(false, HipError, hipGetDevicePropertiesR0600, (void*, int))                                    \
  X(true, HipError, hipMalloc, (void**, std::size_t))                                              \
  X(true, HipError, hipFree, (void*))                                                              \
  X(false, HipError, hipHostMalloc, (void**, std::size_t, unsigned))                               \
  X(false, HipError, hipHostFree, (void*))                                                         \
  X(true, HipError, hipMemGetInfo, (std::size_t*, std::size_t*))                                   \
  X(true, HipError, hipMemcpyAsync, (void*, const void*, std::size_t, int, void*))                 \
  X(false, HipError, hipMemset, (void*, int, std::size_t))                                         \
  X(true, HipError, hipMemsetAsync, (void*, int, std::size_t, void*))                              \
  X(true, HipError, hipPointerGetAttributes, (void*, const void*))                                 \
  X(true, HipError, hipStreamCreateWithFlags, (void**, unsigned))                                  \
  X(true, HipError, hipStreamDestroy, (void*))                                                     \
  X(true, HipError, hipStreamSynchronize, (void*))                                                 \
  X(true, HipError, hipStreamIsCapturing, (void*, int*))                                           \
  X(false, HipError, hipThreadExchangeStreamCaptureMode, (int*))                                   \
  X(false, HipError, hipStreamGetCaptureInfo_v2,                                                   \
    (void*, int*, unsigned long long*, void**, const void**, std::size_t*))                        \
  X(false, HipError, hipUserObjectCreate, (void**, void*, void (*)(void*), unsigned, unsigned))    \
  X(false, HipError, hipGraphRetainUserObject, (void*, void*, unsigned, unsigned))                 \
  X(false, HipError, hipStreamGetDevice, (void*, int*))                                            \
  X(true, HipError, hipEventCreateWithFlags, (void**, unsigned))                                   \
  X(true, HipError, hipEventRecord, (void*, void*))                                                \
  X(true, HipError, hipEventElapsedTime, (float*, void*, void*))                                   \
  X(true, HipError, hipEventDestroy, (void*))                                                      \
  X(true, HipError, hipModuleLoadData, (void**, const void*))                                      \
  X(true, HipError, hipModuleUnload, (void*))                                                      \
  X(true, HipError, hipModuleGetFunction, (void**, void*, const char*))                            \
  X(true, HipError, hipModuleLaunchKernel, (void*, unsigned, unsigned, unsigned, unsigned,         \
                                            unsigned, unsigned, unsigned, void*, void**, void**))  \
  X(true, HipError, hipGetLastError, ())                                                           \
  X(true, HipError, hipPeekAtLastError, ())                                                        \
  X(true, const char*, hipGetErrorName, (HipError))
// clang-format on

namespace hip {
inline constexpr HipError kSuccess = 0;
inline constexpr HipError kOutOfMemory = 2;
inline constexpr int kCopyHostToDevice = 1;
inline constexpr int kCopyDeviceToHost = 2;
inline constexpr int kCopyDeviceToDevice = 3;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr uintptr_t kPerThreadStream = 2;
// Markers in hipModuleLaunchKernel's `extra` array.
inline constexpr uintptr_t kLaunchBuffer = 1;
inline constexpr uintptr_t kLaunchBufferSize = 2;
inline constexpr uintptr_t kLaunchEnd = 3;
}  // namespace hip

class Hip {
 public:
  /// Starts the runtime in `library`, which stays loaded. Throws Declined if it lacks a function.
  explicit Hip(void* library);

  // NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments form a declaration.
#define ROCD_DECLARE(required, result, name, parameters) result(*name) parameters = nullptr;
  ROCD_HIP_FUNCTIONS(ROCD_DECLARE)
#undef ROCD_DECLARE

  [[nodiscard]] Version version() const { return version_; }

  /// The GPUs as HIP numbers them. `physical_arch` repeats the target's.
  [[nodiscard]] std::vector<Gpu> gpus() const;

  /// On failure clears the thread's HIP error, which is ours and not the host's, and throws
  /// ROCD_OUT_OF_MEMORY or ROCD_RUNTIME_ERROR naming `action`.
  void check(HipError error, std::string_view action) const {
    if (error != hip::kSuccess) raise(error, action);
  }

  /// Enqueues a kernel whose one argument is the `bytes` at `arguments`.
  HipError launch(void* kernel, const std::array<unsigned, 3>& grid, unsigned threads,
                  void* arguments, std::size_t bytes, void* stream) const {
    void* extra[] = {reinterpret_cast<void*>(hip::kLaunchBuffer), arguments,
                     reinterpret_cast<void*>(hip::kLaunchBufferSize), &bytes,
                     reinterpret_cast<void*>(hip::kLaunchEnd)};
    return hipModuleLaunchKernel(kernel, grid[0], grid[1], grid[2], threads, 1, 1, 0, stream,
                                 nullptr, extra);
  }

  [[nodiscard]] bool is_capturing(void* stream) const;  ///< Refuses a capture under HIP 5.2.

  /// Whether a kernel that is launched on a capturing stream goes into the graph.
  [[nodiscard]] bool captures_kernels() const { return version_ >= Version{5, 3}; }
  /// Whether an executable graph keeps its user objects alive once the graph itself is destroyed.
  [[nodiscard]] bool executables_own_objects() const { return version_ >= Version{6, 3}; }

  // Each is true only if HIP can tell, and leaves no HIP error behind.
  [[nodiscard]] bool is_unknown_memory(const void* pointer) const;
  [[nodiscard]] bool needs_known_memory(int device) const;

 private:
  [[noreturn]] void raise(HipError error, std::string_view action) const;

  Version version_;
};

/// Makes a device current, and restores the thread's previous one whatever happened meanwhile.
class CurrentDevice {
 public:
  CurrentDevice(const Hip& hip, int device);
  ~CurrentDevice();
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  /// Whether other code may have changed the device, so that HIP must be asked again.
  bool may_have_changed = true;

 private:
  const Hip& hip_;
  int device_, previous_ = 0;
};

/// Lets this thread allocate, free, load and wait while a stream is capturing. By default HIP would
/// refuse, and invalidate that capture, even another thread's.
class RelaxedCapture {
 public:
  /// With null, for the CPU, it does nothing.
  explicit RelaxedCapture(const Hip* hip) : hip_(hip) { exchange(); }
  ~RelaxedCapture() { exchange(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  void exchange() {
    if (hip_ == nullptr || hip_->hipThreadExchangeStreamCaptureMode == nullptr) return;
    hip_->hipThreadExchangeStreamCaptureMode(&other_mode_);
  }

  const Hip* hip_;
  int other_mode_ = hip::kCaptureRelaxed;
};

}  // namespace rocd::impl
