// What the parts of the stand-in share. All of it is guarded by one lock, under which work runs
// too.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/machine.hpp"
#include "standin_hip.hpp"

namespace standin_hip {

using rocd::impl::Gpu;
using Work = std::function<void()>;

/// State that is never destroyed, since a program may call HIP while it exits.
template <class T>
T& immortal() {
  static T* const instance = new T();
  return *instance;
}

class Lock {
 public:
  Lock();
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
};

/// Ends the current entry point with `error` unless `condition` holds.
void require(bool condition, int error = kInvalidValue);

/// Runs an entry point: counts it, fails it on cue, and keeps the thread's last error.
int run_call(std::string_view name, void (*body)(void*), void* closure);

template <class Body>
int call(std::string_view name, Body body) {
  return run_call(name, [](void* closure) { (*static_cast<Body*>(closure))(); }, &body);
}

/// For what would hang or corrupt a process with the real runtime.
[[noreturn]] void die(const std::string& message);

/// The count behind standin_hip_live.
int64_t& live(std::string_view kind);

/// Objects known to the caller by handle. An unknown or destroyed handle is an error.
template <class T>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  void* add(std::shared_ptr<T> object) {
    void* handle = object.get();
    objects_[handle] = std::move(object);
    ++live(kind_);
    return handle;
  }

  bool contains(void* handle) const { return objects_.contains(handle); }

  std::shared_ptr<T> at(void* handle) const {
    require(contains(handle), kInvalidHandle);
    return objects_.at(handle);
  }

  void remove(void* handle) {
    require(objects_.erase(handle) == 1, kInvalidHandle);
    --live(kind_);
  }

 private:
  const char* kind_;
  std::map<void*, std::shared_ptr<T>> objects_;
};

const char* built_version();
int major_version();

const std::vector<Gpu>& gpus();
const Gpu& gpu_at(int device);
int& current_device();

/// Makes device memory accessible while it exists.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

void submit(void* stream, Work work);
int device_of_stream(void* stream);
bool is_captured(void* stream);
void finish_stream(void* stream);
void finish_device(int device);

/// For a call that is illegal while a graph is being captured: spoils the capture, and fails.
void forbid_during_capture();

/// The same for a call that no capture allows, whatever its mode and thread.
void forbid_during_any_capture();

}  // namespace standin_hip
