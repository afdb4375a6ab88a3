#include "platform/hip.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "platform/arch.hpp"
#include "platform/hip_abi.hpp"
#include "support/error.hpp"

namespace rocd::impl {
namespace {

/// On RDNA, HIP counts workgroup processors, each of two compute units, unless told not to.
int units_per_multiprocessor(const std::string& processor) {
  const GfxVersion version = GfxVersion::of_processor(processor).value_or(GfxVersion());
  if (version.major < 10 || (version.major == 12 && version.minor >= 5)) return 1;
  const std::string mode = environment_variable("GPU_ENABLE_WGP_MODE").value_or("true");
  return mode == "true" || std::strtol(mode.c_str(), nullptr, 10) != 0 ? 2 : 1;
}

template <class T>
T value_at(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// From hipDeviceProp_t, in whichever layout the runtime offers.
Gpu read_gpu(const Hip& hip, int device) {
  const bool r0600 = hip.hipGetDevicePropertiesR0600 != nullptr;
  const hip::PropertyLayout& layout = r0600 ? hip::kR0600Properties : hip::kOldProperties;
  const auto get = r0600 ? hip.hipGetDevicePropertiesR0600 : hip.hipGetDeviceProperties;
  alignas(std::max_align_t) char bytes[4096] = {};  // Oversized, in case the struct grows.
  hip.check(get(bytes, device), "reading a GPU's properties");
  char address[64] = {};
  hip.check(hip.hipDeviceGetPCIBusId(address, sizeof address, device),
            "reading a GPU's PCI address");

  const auto string_at = [&](std::size_t offset) {
    return printable({bytes + offset, strnlen(bytes + offset, hip::kPropertyTextSize)});
  };
  const std::string arch = string_at(layout.arch);
  // A feature that is newer than this library must not cost the processor.
  const std::string processor = arch.substr(0, arch.find(':'));
  const Arch* known = find_arch(processor);
  return {.target = TargetId::parse(arch).value_or(TargetId{.processor = processor}),
          .physical_arch = processor,
          .name = string_at(0),
          .pci_address = printable(lower_case(field_text(address))),
          .memory_bytes = value_at<std::size_t>(bytes + layout.memory),
          .wave_size = value_at<int>(bytes + layout.wave_size),
          .compute_units =
              value_at<int>(bytes + layout.multiprocessors) * units_per_multiprocessor(processor),
          // HIP leaves the field at 0 before 6.2.
          .integrated = value_at<int>(bytes + layout.integrated) != 0 ||
                        (known != nullptr && known->integrated)};
}

void* resolve(void* library, const char* name, bool required) {
  void* symbol = dlsym(library, name);
  // The host must not find our error when it next asks for its own.
  if (symbol == nullptr) dlerror();
  if (symbol == nullptr && required) {
    throw Declined({"hip_symbol_missing", text("the HIP runtime does not export {}", name),
                    "install ROCm 5.2 or later"});
  }
  return symbol;
}

}  // namespace

Hip::Hip(void* library) {
#define ROCD_RESOLVE(required, result, name, parameters) \
  (name) = reinterpret_cast<decltype(name)>(resolve(library, #name, required));
  ROCD_HIP_FUNCTIONS(ROCD_RESOLVE)
#undef ROCD_RESOLVE

  int packed = 0;
  check(hipRuntimeGetVersion(&packed), "asking for HIP's version");
  version_ = {packed / 10'000'000, packed / 100'000 % 100, packed % 100'000};
}

std::vector<Gpu> Hip::gpus() const {
  int count = 0;
  const HipError error = hipGetDeviceCount(&count);
  if (error == hip::kNoDevice || error == hip::kInvalidDevice) {
    hipGetLastError();
    return {};
  }
  check(error, "counting the GPUs");

  std::vector<Gpu> result;
  result.reserve(static_cast<std::size_t>(std::max(count, 0)));
  for (int device = 0; device < count; ++device) result.push_back(read_gpu(*this, device));
  return result;
}

bool Hip::is_capturing(void* stream) const {
  int status = hip::kCaptureNone;
  const HipError error = hipStreamIsCapturing(stream, &status);
  // The null stream is tied to every blocking stream, and one of those is being captured.
  if (error == hip::kCaptureImplicit) {
    hipGetLastError();
    return true;
  }
  check(error, "asking whether the stream is being captured");
  if (status == hip::kCaptureNone) return false;
  if (!captures_kernels()) {
    fail(ROCD_UNSUPPORTED,
         "the stream is being captured, but HIP {}.{} would leave kernels out of the graph; "
         "capturing needs ROCm 5.3 or later",
         version_.major, version_.minor);
  }
  return true;
}

bool Hip::is_unknown_memory(const void* pointer) const {
  // HIP 5 refuses a pointer that it does not know; later ones give it a type.
  hip::PointerAttributes attributes;
  const HipError error = hipPointerGetAttributes(&attributes, pointer);
  if (error == hip::kSuccess) {
    return version_.major >= 6 && attributes.type == hip::kMemoryTypeUnregistered;
  }
  hipGetLastError();
  return error == hip::kInvalidValue;
}

bool Hip::needs_known_memory(int device) const {
  int pageable = 0;
  const HipError error =
      hipDeviceGetAttribute(&pageable, hip::kAttributePageableMemoryAccess, device);
  if (error != hip::kSuccess) hipGetLastError();
  return error == hip::kSuccess && pageable == 0;
}

void Hip::raise(HipError error, std::string_view action) const {
  const char* name = hipGetErrorName(error);
  hipGetLastError();
  fail(error == hip::kOutOfMemory ? ROCD_OUT_OF_MEMORY : ROCD_RUNTIME_ERROR,
       "HIP error {} ({}) in: {}", error, name != nullptr ? name : "unnamed", action);
}

CurrentDevice::CurrentDevice(const Hip& hip, int device) : hip_(hip), device_(device) {
  hip.check(hip.hipGetDevice(&previous_), "asking for the current GPU");
  if (previous_ != device) hip.check(hip.hipSetDevice(device), "selecting the GPU");
}

CurrentDevice::~CurrentDevice() {
  int current = may_have_changed ? -1 : device_;
  bool failed = may_have_changed && hip_.hipGetDevice(&current) != hip::kSuccess;
  if (current != previous_) failed |= hip_.hipSetDevice(previous_) != hip::kSuccess;
  if (failed) hip_.hipGetLastError();
}

}  // namespace rocd::impl
