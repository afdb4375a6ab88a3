// Errors, faults on cue and counters.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>

#include "platform/sysfs.hpp"
#include "runtime.hpp"

// Null unless ThreadSanitizer is present.
extern "C" {
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
}

namespace standin_hip {
namespace {

using rocd::impl::environment_variable;
using rocd::impl::parse_unsigned;
using rocd::impl::split;

constexpr std::pair<int, const char*> kErrorNames[] = {
    {kSuccess, "hipSuccess"},
    {kInvalidValue, "hipErrorInvalidValue"},
    {kOutOfMemory, "hipErrorOutOfMemory"},
    {kInvalidConfiguration, "hipErrorInvalidConfiguration"},
    {kNoDevice, "hipErrorNoDevice"},
    {kInvalidDevice, "hipErrorInvalidDevice"},
    {kInvalidImage, "hipErrorInvalidImage"},
    {kNoBinaryForGpu, "hipErrorNoBinaryForGpu"},
    {kInvalidHandle, "hipErrorInvalidHandle"},
    {kIllegalState, "hipErrorIllegalState"},
    {kNotFound, "hipErrorNotFound"},
    {kNotReady, "hipErrorNotReady"},
    {kIllegalAddress, "hipErrorIllegalAddress"},
    {kLaunchFailure, "hipErrorLaunchFailure"},
    {kCaptureUnsupported, "hipErrorStreamCaptureUnsupported"},
    {kCaptureInvalidated, "hipErrorStreamCaptureInvalidated"},
    {kCaptureImplicit, "hipErrorStreamCaptureImplicit"},
};

struct Failure {
  int error;
};

struct Fault {
  std::string function;
  int64_t countdown = 0;
  int error = kSuccess;
  std::string_view struck = "";

  static Fault from_environment() {
    const auto setting = environment_variable("STANDIN_HIP_FAIL");
    if (!setting) return {};
    const std::vector<std::string> sides = split(*setting + "=", '=');
    const std::vector<std::string> where = split(sides[0] + ":", ':');
    return {where[0], static_cast<int64_t>(parse_unsigned(where[1]).value_or(0)),
            static_cast<int>(parse_unsigned(sides[1]).value_or(kUnknown))};
  }

  void strike(std::string_view name) {
    if (error == kSuccess || (!function.empty() && function != name)) return;
    if (countdown > 1) {
      --countdown;
      return;
    }
    struck = name;
    throw Failure{countdown == 1 ? std::exchange(error, kSuccess) : error};
  }
};

using Counts = std::map<std::string, int64_t, std::less<>>;

struct Books {
  std::recursive_mutex mutex;
  Fault fault = Fault::from_environment();
  std::string trace = environment_variable("STANDIN_HIP_TRACE").value_or("");
  Counts calls;
  Counts live;
};

Books& books() { return immortal<Books>(); }

int64_t& count_of(Counts& counts, std::string_view name) {
  const auto found = counts.find(name);
  return found != counts.end() ? found->second : counts[std::string(name)];
}

void trace(std::string_view name, int result) {
  std::FILE* file = books().trace.empty() ? nullptr : std::fopen(books().trace.c_str(), "ae");
  if (file == nullptr) return;
  std::fputs(rocd::impl::text("{} {}\n", name, result).c_str(), file);
  std::fclose(file);
}

thread_local int last_error = kSuccess;

}  // namespace

// ThreadSanitizer is shown neither the lock nor what it guards. It would otherwise take any two HIP
// calls to order their threads, and miss nearly every race in the code around them.
Lock::Lock() {
  std::recursive_mutex& mutex = books().mutex;
  if (AnnotateIgnoreSyncBegin != nullptr) {
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  }
  mutex.lock();
}

Lock::~Lock() {
  books().mutex.unlock();
  if (AnnotateIgnoreSyncBegin != nullptr) {
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  }
}

void require(bool condition, int error) {
  if (!condition) throw Failure{error};
}

int run_call(std::string_view name, void (*body)(void*), void* closure) {
  int result = kSuccess;
  try {
    const Lock lock;
    try {
      if (name.starts_with("hip")) {
        ++count_of(books().calls, name);
        ++count_of(books().calls, "");
        books().fault.strike(name);
      }
      body(closure);
    } catch (const Failure& failure) {
      result = failure.error;
    }
    trace(name, result);
  } catch (const std::bad_alloc&) {
    result = kOutOfMemory;
  }
  // Before HIP 7, a successful call wipes the last error.
  if (major_version() < 7 || (result != kSuccess && result != kNotReady)) last_error = result;
  return result;
}

void die(const std::string& message) {
  std::fprintf(stderr, "stand-in HIP: %s\n", message.c_str());
  std::abort();
}

int64_t& live(std::string_view kind) { return count_of(books().live, kind); }

int major_version() { return built_version()[0] - '0'; }

}  // namespace standin_hip

using namespace standin_hip;

int hipGetLastError() { return std::exchange(last_error, kSuccess); }

int hipPeekAtLastError() { return last_error; }

const char* hipGetErrorName(int error) {
  for (const auto& [code, name] : kErrorNames) {
    if (code == error) return name;
  }
  return "hipErrorUnknown";
}

const char* hipGetErrorString(int error) { return hipGetErrorName(error); }

void standin_hip_set_last_error(int error) { last_error = error; }

void standin_hip_fail(const char* function, int64_t nth, int error) {
  const Lock lock;
  books().fault = {function != nullptr ? function : "", nth, error};
}

const char* standin_hip_failed_call() {
  const Lock lock;
  return books().fault.struck.data();
}

int64_t standin_hip_calls(const char* function) {
  const Lock lock;
  return count_of(books().calls, function != nullptr ? function : "");
}

int64_t standin_hip_live(const char* kind) {
  const Lock lock;
  return live(kind);
}
