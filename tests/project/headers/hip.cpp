#include "platform/hip.hpp"

#include "plain.hpp"
#include "platform/hip_abi.hpp"

// After ours, since HIP 6 renames functions by macro.
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

namespace rocd::impl {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments form a type.
#define CHECK_HIP(required, result, name, parameters) CHECK_IF_##required(name, result parameters)
ROCD_HIP_FUNCTIONS(CHECK_HIP)
SAME_SIGNATURE(hipHostFree, int(void*))
SAME_SIGNATURE(hipMemset, int(void*, int, std::size_t))
SAME_SIGNATURE(hipThreadExchangeStreamCaptureMode, int(int*))

#if HIP_VERSION_MAJOR >= 6
SAME_SIGNATURE(hipUserObjectCreate, int(void**, void*, void (*)(void*), unsigned, unsigned))
SAME_SIGNATURE(hipGraphRetainUserObject, int(void*, void*, unsigned, unsigned))
static_assert(hipUserObjectNoDestructorSync == 1 && hipGraphUserObjectMove == 1);
SAME_SIGNATURE(hipStreamGetDevice, int(void*, int*))
static_assert(hip::kMemoryTypeUnregistered == hipMemoryTypeUnregistered);
constexpr hip::PropertyLayout kLayout = hip::kR0600Properties;
#else
constexpr hip::PropertyLayout kLayout = hip::kOldProperties;
#endif

static_assert(kLayout.size == sizeof(hipDeviceProp_t));
static_assert(kLayout.arch == offsetof(hipDeviceProp_t, gcnArchName));
static_assert(kLayout.memory == offsetof(hipDeviceProp_t, totalGlobalMem));
static_assert(kLayout.wave_size == offsetof(hipDeviceProp_t, warpSize));
static_assert(kLayout.multiprocessors == offsetof(hipDeviceProp_t, multiProcessorCount));
static_assert(kLayout.integrated == offsetof(hipDeviceProp_t, integrated));
static_assert(offsetof(hipDeviceProp_t, name) == 0);
static_assert(hip::kPropertyTextSize == sizeof(hipDeviceProp_t::name));
static_assert(hip::kPropertyTextSize == sizeof(hipDeviceProp_t::gcnArchName));
static_assert(sizeof(hip::PointerAttributes) >= sizeof(hipPointerAttribute_t));
static_assert(offsetof(hip::PointerAttributes, device) == offsetof(hipPointerAttribute_t, device));

static_assert(hip::kSuccess == hipSuccess);
static_assert(hip::kInvalidValue == hipErrorInvalidValue);
static_assert(hip::kOutOfMemory == hipErrorOutOfMemory);
static_assert(hip::kNoDevice == hipErrorNoDevice);
static_assert(hip::kInvalidDevice == hipErrorInvalidDevice);
static_assert(hip::kCaptureImplicit == hipErrorStreamCaptureImplicit);
static_assert(hip::kCaptureNone == hipStreamCaptureStatusNone);
static_assert(hip::kAttributePageableMemoryAccess == hipDeviceAttributePageableMemoryAccess);
static_assert(hip::kCopyHostToDevice == hipMemcpyHostToDevice);
static_assert(hip::kCopyDeviceToHost == hipMemcpyDeviceToHost);
static_assert(hip::kCopyDeviceToDevice == hipMemcpyDeviceToDevice);
static_assert(hip::kStreamNonBlocking == hipStreamNonBlocking);
static_assert(hip::kCaptureRelaxed == hipStreamCaptureModeRelaxed);

}  // namespace rocd::impl
