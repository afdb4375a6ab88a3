#include "api/boundary.hpp"

#include <atomic>

#include "loader/setup_lock.hpp"

namespace rocd::impl {

constinit std::atomic<Context*> default_context = nullptr;

Context& make_default_context() {
  const SetupLock lock;
  if (default_context.load() == nullptr) default_context = new Context({});
  return *default_context;
}

rocd_status record_exception(CallingThread& thread, const char* function) noexcept {
  const auto record = [&](rocd_status status, const char* message) {
    thread.set_error(function, message);
    return status;
  };
  try {
    throw;
  } catch (const Error& error) {
    return record(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return record(ROCD_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return record(ROCD_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record(ROCD_INTERNAL_ERROR, "an exception of unknown type");
  }
}

}  // namespace rocd::impl

const char* rocd_last_error(void) { return rocd::impl::CallingThread::peek().error; }

const char* rocd_last_provider(void) { return rocd::impl::CallingThread::peek().provider; }

const char* rocd_status_name(rocd_status status) {
  constexpr const char* kNames[] = {"ROCD_OK",
                                    "ROCD_INVALID_ARGUMENT",
                                    "ROCD_UNSUPPORTED",
                                    "ROCD_NO_DEVICE",
                                    "ROCD_OUT_OF_MEMORY",
                                    "ROCD_NOT_PREPARED",
                                    "ROCD_LAUNCH_FAILED",
                                    "ROCD_RUNTIME_ERROR",
                                    "ROCD_INTERNAL_ERROR",
                                    "ROCD_FILE_ERROR"};
  return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "an unknown status";
}

#define ROCD_QUOTE(number) #number
#define ROCD_DOTTED(a, b, c) ROCD_QUOTE(a) "." ROCD_QUOTE(b) "." ROCD_QUOTE(c)

const char* rocd_version(void) {
  return ROCD_DOTTED(ROCD_VERSION_MAJOR, ROCD_VERSION_MINOR, ROCD_VERSION_PATCH);
}
