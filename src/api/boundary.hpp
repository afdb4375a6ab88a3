// What every C entry point shares: finding the context, and turning exceptions into statuses.
#pragma once

#include <cxxabi.h>
#include <rocm_dispatch/rocm_dispatch.h>

#include <atomic>

#include "api/calling_thread.hpp"
#include "dispatch/context.hpp"
#include "support/uncancellable.hpp"

struct rocd_context : rocd::impl::Context {
  using Context::Context;

  rocd_context* abandoned_before = nullptr;
};

namespace rocd::impl {

/// Never destroyed: at exit HIP may be gone already, and other threads may still be calling.
extern std::atomic<Context*> default_context;
Context& make_default_context();

inline Context& resolve(rocd_context* context) {
  if (context != nullptr) return *context;
  Context* made = default_context.load(std::memory_order_acquire);
  return made != nullptr ? *made : make_default_context();
}

/// Records the exception being handled as this thread's last error, and returns its status.
rocd_status record_exception(CallingThread& thread, const char* function) noexcept;

/// `body` takes the CallingThread, and must itself defer cancellation around system calls.
template <class Body>
[[gnu::always_inline]] inline rocd_status guarded_lightly(const char* function, Body body) {
  CallingThread* const thread = CallingThread::enter();
  if (thread == nullptr) return ROCD_OUT_OF_MEMORY;
  try {
    body(*thread);
    return ROCD_OK;
  } catch (const abi::__forced_unwind&) {
    throw;  // The host's own code is ending the thread, and swallowing that aborts the process.
  } catch (...) {
    return record_exception(*thread, function);
  }
}

template <class Body>
rocd_status guarded(const char* function, Body body) {
  const Uncancellable uncancellable;
  return guarded_lightly(function, [&](CallingThread&) { body(); });
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) reject("{} is NULL", name);
  return *pointer;
}

}  // namespace rocd::impl
