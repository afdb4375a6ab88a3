// A fixture on a made-up gfx942 + gfx1100 machine with HIP 7 and every vendor's stand-in.
#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string>
#include <vector>

#include "standin_hip.hpp"

/// A function of the stand-in runtime, which the library has loaded.
#define HIP(name)                      \
  reinterpret_cast<decltype(&(name))>( \
      dlsym(dlopen("libamdhip64.so.7", RTLD_NOW | RTLD_NOLOAD), #name))

namespace rocd {

class VendorMachine : public testing::Test {
 protected:
  static Context make_context() {
    setenv("ROCM_DISPATCH_SYSROOT", VENDOR_MACHINE, 1);
    return Context({.probe = ROCD_OFF, .log_level = ROCD_LOG_OFF});
  }

  template <class T>
  Buffer upload(const std::vector<T>& values) const {
    Buffer buffer(context, device, values.size() * sizeof(T));
    buffer.upload(values.data());
    return buffer;
  }

  template <class T>
  std::vector<T> download(const Buffer& buffer) const {
    std::vector<T> values(buffer.bytes() / sizeof(T));
    buffer.download(values.data(), stream.get());
    return values;
  }

  /// The status and message of a failing call; "" if it succeeds.
  template <class Operation>
  std::string failure(const Operation& operation, const CallOptions& options) const {
    try {
      context.run(operation, options);
      return "";
    } catch (const Error& error) {
      return std::string(rocd_status_name(error.status())) + ": " + error.what();
    }
  }

  void begin_capture() const { ASSERT_EQ(HIP(hipStreamBeginCapture)(stream.get(), 0), 0); }

  /// Ends the capture, which must still be valid, and returns what can be launched.
  [[nodiscard]] void* end_capture() const {
    void* graph = nullptr;
    void* executable = nullptr;
    EXPECT_EQ(HIP(hipStreamEndCapture)(stream.get(), &graph), 0);
    EXPECT_EQ(HIP(hipGraphInstantiate)(&executable, graph, nullptr, nullptr, 0), 0);
    return executable;
  }

  static constexpr int kHostError = 98;

  Context context = make_context();
  rocd_device device = gpu(1);
  Stream stream{context, device};
};

}  // namespace rocd
