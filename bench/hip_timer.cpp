#include "hip_timer.hpp"

#include <dlfcn.h>

namespace rocd::bench {

template <class... Arguments>
void HipTimer::call(const char* name, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(runtime_, name));
  if (function == nullptr) throw std::runtime_error(std::string("the HIP runtime lacks ") + name);
  if (const int error = function(arguments...))
    throw std::runtime_error(name + (" returned HIP error " + std::to_string(error)));
}

HipTimer::HipTimer(const std::string& runtime, int device, void* stream)
    : runtime_(dlopen(runtime.c_str(), RTLD_NOW | RTLD_NOLOAD)), stream_(stream) {
  if (runtime_ == nullptr) throw std::runtime_error(runtime + " is not loaded");
  call("hipSetDevice", device);  // An event belongs to the current device.
  call("hipEventCreateWithFlags", &start_, 0U);
  call("hipEventCreateWithFlags", &stop_, 0U);
}

HipTimer::~HipTimer() {
  if (const auto destroy = reinterpret_cast<int (*)(void*)>(dlsym(runtime_, "hipEventDestroy"))) {
    destroy(start_);
    destroy(stop_);
  }
}

double HipTimer::time(Workload& workload, int64_t calls) const {
  call("hipEventRecord", start_, stream_);
  for (int64_t i = 0; i < calls; ++i) workload.run();
  call("hipEventRecord", stop_, stream_);
  call("hipEventSynchronize", stop_);
  float milliseconds = 0;
  call("hipEventElapsedTime", &milliseconds, start_, stop_);
  return milliseconds / 1e3;
}

}  // namespace rocd::bench
