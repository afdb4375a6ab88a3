#include <cstdlib>
#include <cstring>

#include "api/boundary.hpp"
#include "ops/sized_struct.hpp"
#include "support/memory.hpp"

using namespace rocd::impl;

namespace {

/// A GPU, made current for the length of an entry point.
class OnGpu {
 public:
  OnGpu(rocd_context* context, rocd_device device)
      : state(resolve(context).devices.use(device)),
        hip(*resolve(context).devices.listing().hip),
        current_(hip, device.id) {}

  DeviceState& state;
  const Hip& hip;

 private:
  CurrentDevice current_;
};

bool is_cpu(rocd_device device) { return device.type == ROCD_DEVICE_CPU; }

rocd_device_info device_info(Context& context, const DeviceState& state) {
  const Device& device = state.device;
  const std::optional<Gpu>& gpu = device.gpu;
  rocd_device_info info = {
      .flags = (&state == &context.devices.recommended() ? uint32_t{ROCD_DEVICE_RECOMMENDED} : 0) |
               (gpu && gpu->integrated ? uint32_t{ROCD_DEVICE_INTEGRATED} : 0),
      .device = device.id,
      .memory_bytes = gpu ? gpu->memory_bytes : device.cpu.memory_bytes,
      .compute_units = gpu ? gpu->compute_units : context.threads(device.cpu).count,
      .wave_size = gpu ? gpu->wave_size : 0,
  };
  copy_text(info.arch, device.arch);
  copy_text(info.physical_arch, gpu ? gpu->physical_arch : device.arch);
  copy_text(info.name, gpu ? gpu->name : device.cpu.name);
  return info;
}

}  // namespace

rocd_status rocd_device_count(rocd_context* context, int32_t* count) {
  return guarded(__func__, [&] {
    int32_t& result = required(count, "count");
    result = static_cast<int32_t>(resolve(context).devices.listing().all().size());
  });
}

rocd_status rocd_get_device_info(rocd_context* context, int32_t index, rocd_device_info* info) {
  return guarded(__func__, [&] {
    const OutputStruct result(info, "info");
    const std::vector<DeviceState*> all = resolve(context).devices.listing().all();
    if (index < 0 || index >= std::ssize(all)) {
      reject("index is {}, but there are {} devices", index, all.size());
    }
    result.fill(device_info(resolve(context), *all[index]));
  });
}

rocd_status rocd_malloc(rocd_context* context, rocd_device device, uint64_t bytes, void** pointer) {
  return guarded(__func__, [&] {
    required(pointer, "pointer") = nullptr;
    if (is_cpu(device)) {
      if (bytes > 0) *pointer = allocate_host(bytes);
      return;
    }
    const OnGpu gpu(context, device);
    if (bytes == 0) return;
    const std::string action = text("allocate {} bytes on {}", bytes, device_name(device));
    gpu.hip.check(gpu.hip.hipMalloc(pointer, bytes), action);
  });
}

rocd_status rocd_free(rocd_context* context, rocd_device device, void* pointer) {
  return guarded(__func__, [&] {
    if (pointer == nullptr) return;
    if (is_cpu(device)) return std::free(pointer);
    const OnGpu gpu(context, device);
    gpu.hip.check(gpu.hip.hipFree(pointer), "free memory");
  });
}

rocd_status rocd_copy(rocd_context* context, void* to, rocd_device to_device, const void* from,
                      rocd_device from_device, uint64_t bytes, void* stream) {
  return guarded(__func__, [&] {
    if (bytes == 0) return;
    if (to == nullptr || from == nullptr) {
      reject("{} is NULL, but bytes is {}", to == nullptr ? "to" : "from", bytes);
    }
    if (is_cpu(to_device) && is_cpu(from_device)) {
      std::memmove(to, from, bytes);
      return;
    }
    resolve(context).devices.use(to_device);
    const OnGpu gpu(context, is_cpu(from_device) ? to_device : from_device);
    const int kind = is_cpu(from_device) ? hip::kCopyHostToDevice
                     : is_cpu(to_device) ? hip::kCopyDeviceToHost
                                         : hip::kCopyDeviceToDevice;
    gpu.hip.check(gpu.hip.hipMemcpyAsync(to, from, bytes, kind, stream), "copy memory");
  });
}

rocd_status rocd_stream_create(rocd_context* context, rocd_device device, void** stream) {
  return guarded(__func__, [&] {
    required(stream, "stream") = nullptr;
    if (is_cpu(device)) return;
    const OnGpu gpu(context, device);
    gpu.hip.check(gpu.hip.hipStreamCreateWithFlags(stream, hip::kStreamNonBlocking),
                  "create a stream");
  });
}

rocd_status rocd_stream_destroy(rocd_context* context, rocd_device device, void* stream) {
  return guarded(__func__, [&] {
    if (stream == nullptr || is_cpu(device)) return;
    const OnGpu gpu(context, device);
    gpu.hip.check(gpu.hip.hipStreamSynchronize(stream), "wait for the stream");
    gpu.state.forget_stream(gpu.hip, stream);
    gpu.hip.check(gpu.hip.hipStreamDestroy(stream), "destroy the stream");
  });
}

rocd_status rocd_synchronize(rocd_context* context, rocd_device device, void* stream) {
  return guarded(__func__, [&] {
    if (is_cpu(device)) return;
    const OnGpu gpu(context, device);
    gpu.hip.check(gpu.hip.hipStreamSynchronize(stream), "wait for the stream");
  });
}
