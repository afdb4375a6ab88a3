#include "api/calling_thread.hpp"

#include <cxxabi.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

namespace rocd::impl {
namespace {

constinit thread_local CallingThread this_thread;
constinit thread_local char error_buffer[4096] = "";

/// With none left, every call takes the slow way in.
pthread_key_t make_key() noexcept {
  pthread_key_t key = 0;
  return pthread_key_create(&key, nullptr) == 0 ? key : PTHREAD_KEYS_MAX;
}

}  // namespace

constinit const CallingThread CallingThread::kStarved{.error = "out of host memory"};
const pthread_key_t CallingThread::key_ = make_key();

CallingThread* CallingThread::enter_first() noexcept {
  // Room for our thread-local block, the C++ runtime's, and glibc's table of them. A thread that
  // gets no arena maps a page for each.
  constexpr std::size_t kRoom = 32 << 10;
  void* volatile room = std::malloc(kRoom);
  if (room == nullptr) {
    pthread_setspecific(key_, &kStarved);
    return nullptr;
  }
  std::free(room);
  // Its result is stored, since the compiler knows that the function is pure.
  [[maybe_unused]] const void* volatile exceptions = abi::__cxa_get_globals();
  pthread_setspecific(key_, &this_thread);
  return &this_thread;
}

const CallingThread& CallingThread::peek() noexcept {
  static constinit const CallingThread kNew;
  const void* known = key_ != PTHREAD_KEYS_MAX ? pthread_getspecific(key_) : enter();
  return known != nullptr ? *static_cast<const CallingThread*>(known) : kNew;
}

void CallingThread::set_error(const char* function, const char* message) noexcept {
  std::snprintf(error_buffer, sizeof error_buffer, "%s: %s", function, message);
  error = error_buffer;
}

}  // namespace rocd::impl
