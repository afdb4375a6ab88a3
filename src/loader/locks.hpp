// Synchronisation that survives fork: a child never waits for a thread that it did not inherit.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "support/reentrant_mutex.hpp"

namespace rocd::impl {

/// Guards the caches, and is held only briefly. fork waits for it, so a child finds them whole.
[[nodiscard]] std::unique_lock<ReentrantMutex> lock_caches();

/// Serialises planning and dlopen. fork does not wait for this one: the child gets a new lock.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_loading();

/// Held around a dlopen or dlclose. A child forked in between would find the library loaded but not
/// initialised, so fork waits. It gives up after a few seconds, as the library's constructor may in
/// turn be waiting for the fork.
[[nodiscard]] std::unique_lock<ReentrantMutex> lock_linker();

/// True once in the child of a fork that gave up. Asked with the linker locked.
bool take_interrupted_dlopen();

/// A value made on first use, with no lock. Racing threads may each make one; the first is kept.
template <class T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  ~Lazy() { delete value_.load(); }

  template <class Make>
  const T& get(const Make& make) const {
    const T* first = value_.load();
    if (first != nullptr) return *first;
    std::unique_ptr<const T> made(new T(make()));
    return value_.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
  }

  [[nodiscard]] const T* if_made() const { return value_.load(); }

 private:
  mutable std::atomic<const T*> value_ = nullptr;
};

}  // namespace rocd::impl
