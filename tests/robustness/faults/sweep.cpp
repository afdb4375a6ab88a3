// sweep FAULT EVERY KIND DEVICE PROVIDER: a small program runs again and again, each time in a new
// process and with the next allocation or HIP call made to fail.
//
// FAULT is one of:
//   allocation  That one allocation fails.
//   exhaustion  It and all that follow fail, until the library has returned a status.
//   a number    That HIP call returns this error.
// With EVERY above 1, only every so many are tried. PROVIDER must serve when nothing fails.
// SWEEP_TRACE=STEP repeats one step, and prints where its allocation is made.
#include <dlfcn.h>
#include <execinfo.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <functional>

#include "allocator.hpp"
#include "sample.hpp"
#include "standin_hip.hpp"

// Its header comes only with a compiler's sanitizer runtime, which the linter lacks.
extern "C" int __lsan_do_recoverable_leak_check();  // NOLINT(bugprone-reserved-identifier)

namespace rocd::test {
namespace {

constexpr int64_t kMostSteps = 1 << 20;
constexpr unsigned kHangSeconds = 120;

struct Setup {
  std::string_view fault;
  Sample sample;
  rocd_device device;
  std::string_view provider;

  [[nodiscard]] bool hits_hip() const { return fault.find_first_of("0123456789") == 0; }
};

/// Shared with the child processes. The first of them, in which nothing fails, fills it in.
struct Survey {
  int64_t steps;            ///< Allocations or HIP calls, numbered from 1.
  bool spared[kMostSteps];  ///< An allocation that is not the library's.
  int64_t modules;
  int64_t heap_blocks;  ///< Left at the end, in what lasts as long as the process.
  int64_t statuses;     ///< Faults that gave a status, where the rest were absorbed.
};

Survey* survey = nullptr;

struct Fault {
  int64_t step = 0;  ///< 0: none.
  bool lasts = false;
  int64_t allocations = 0;
  bool has_struck = false;
  bool reported = false;
  std::string_view hip_call;
} fault;

bool survey_allocation() {
  require(++survey->steps < kMostSteps, "there are too many allocations");
  survey->spared[survey->steps] = !allocation_is_the_librarys();
  return false;
}

bool strike_allocation() {
  ++fault.allocations;
  const bool due =
      fault.has_struck ? fault.lasts && !fault.reported : fault.allocations == fault.step;
  if (!due || !allocation_is_the_librarys()) return false;
  if (!std::exchange(fault.has_struck, true) && std::getenv("SWEEP_TRACE") != nullptr) {
    void* frames[64];
    backtrace_symbols_fd(frames, backtrace(frames, std::size(frames)), STDERR_FILENO);
  }
  return true;
}

/// A function of the stand-in HIP, which the library has loaded.
template <class Function>
Function* from_hip(const char* name) {
  void* hip = dlopen("libamdhip64.so.6", RTLD_LAZY | RTLD_NOLOAD);
  require(hip != nullptr, "HIP is not loaded");
  return reinterpret_cast<Function*>(dlsym(hip, name));
}
#define FROM_HIP(name) from_hip<decltype(name)>(#name)

/// One call of the library. The fault may fail it once, and the same call must then work.
void persist(const std::function<void()>& call) {
  try {
    return call();
  } catch (const Error& error) {
    require(fault.step != 0 && !std::exchange(fault.reported, true), error.what());
    require(error.status() != ROCD_INVALID_ARGUMENT && error.status() != ROCD_INTERNAL_ERROR,
            error.what());
    ++survey->statuses;
  }
  persist(call);
}

/// From creating a context to destroying it. HIP cannot be made to fail in the last steps, since
/// what it refuses to free is lost. Returns the provider.
std::string_view run_program(const Setup& setup) {
  const rocd_device device = setup.device;
  std::optional<Context> context;
  std::optional<Stream> stream;
  std::optional<Buffer> inputs, out;
  char result[kOutputBytes];
  std::ranges::fill(result, '\xff');
  std::string_view provider;

  persist([&] { context.emplace(rocd_context_options{.log = [](void*, int, const char*) {}}); });
  persist([&] { stream.emplace(*context, device); });
  unsetenv("STANDIN_HIP_FAIL");  // HIP has read it, and a probe's child is not to.
  persist([&] { inputs.emplace(*context, device, setup.sample.inputs().size()); });
  persist([&] { out.emplace(*context, device, sizeof result); });
  persist([&] { inputs->upload(setup.sample.inputs().data(), stream->get()); });
  persist([&] { out->upload(result, stream->get()); });
  const Operation operation = setup.sample.operation(device, inputs->data(), out->data());
  // On the null stream, whose scratch is the context's to free.
  bool was_refused = false;
  persist([&] {
    if (was_refused) {
      out->download(result);
      require(std::ranges::count(result, '\xff') == std::ssize(result), "a refused call wrote");
    }
    try {
      provider = run(*context, operation, {});
    } catch (const Error& error) {
      was_refused = error.status() < ROCD_LAUNCH_FAILED;
      throw;
    }
  });
  persist([&] { out->download(result); });
  require(setup.sample.is_right(result), "the result is wrong");
  require(fault.step != 0 || provider == setup.provider, provider);

  if (setup.hits_hip()) {
    if (fault.step == 0) {
      survey->steps = FROM_HIP(standin_hip_calls)(nullptr);
      context->release_scratch();
      require(FROM_HIP(standin_hip_live)("allocations") == 2, "more is left than the two buffers");
    }
    fault.hip_call = FROM_HIP(standin_hip_failed_call)();
    fault.has_struck = !fault.hip_call.empty();
    FROM_HIP(standin_hip_fail)(nullptr, 0, 0);
  }
  // Their destructors would swallow a status.
  const AllocationFilter filter = set_allocation_filter(nullptr);
  stream.reset();
  inputs.reset();
  out.reset();
  set_allocation_filter(filter);
  return provider;
}

/// HIP keeps the driver open for good.
auto open_descriptors() {
  namespace fs = std::filesystem;
  return std::ranges::count_if(fs::directory_iterator("/proc/self/fd"), [](const fs::path& link) {
    return fs::read_symlink(link).filename() != "kfd";
  });
}

/// But for the one thing that HIP itself refused to release, in `failed_call`.
void require_nothing_left_on_gpu(std::string_view failed_call) {
  const auto live = FROM_HIP(standin_hip_live);
  for (const auto& [kind, release] : {std::pair{"allocations", "hipFree"},
                                      {"streams", "hipStreamDestroy"},
                                      {"events", "hipEventDestroy"}}) {
    require(live(kind) <= (failed_call == release ? 1 : 0),
            std::string("HIP is left with ") + kind);
  }
  require(FROM_HIP(hipPeekAtLastError)() == 0, "a HIP error is left pending");
}

/// Modules last as long as the process, so a second context must find them loaded. A provider that
/// stood in during the fault has one more.
void require_no_spare_modules(const Setup& setup, bool fell_back) {
  const bool is_survey = std::exchange(fault, {}).step == 0;
  const auto live = FROM_HIP(standin_hip_live);
  if (is_survey) survey->modules = live("modules");
  run_program({"", setup.sample, setup.device, setup.provider});
  require(live("modules") <= survey->modules + (fell_back ? 1 : 0), "HIP is left with modules");
}

void run_with_fault(const Setup& setup, int64_t step) {
  fault = {.step = step, .lasts = setup.fault == "exhaustion"};
  const auto descriptors = open_descriptors();
  if (!setup.hits_hip()) {
    set_allocation_filter(step == 0 ? survey_allocation : strike_allocation);
  } else if (step != 0) {
    const std::string cue = ":" + std::to_string(step) + "=" + std::string(setup.fault);
    setenv("STANDIN_HIP_FAIL", cue.c_str(), 1);
  }
  const std::string_view provider = run_program(setup);
  set_allocation_filter(nullptr);

  require(fault.has_struck == (step != 0), "the fault did not happen");
  const std::string_view failed_call = fault.hip_call;
  if (setup.hits_hip()) require_no_spare_modules(setup, provider != setup.provider);
  require(open_descriptors() == descriptors, "a descriptor is left open");
  if (setup.device.type == ROCD_DEVICE_ROCM) require_nothing_left_on_gpu(failed_call);
  // A search takes longer than all the rest, so the count decides whether one is needed.
  const int64_t heap_blocks = live_blocks();
  if (heap_blocks != survey->heap_blocks)
    require(__lsan_do_recoverable_leak_check() == 0, "a leak");
  if (step == 0) survey->heap_blocks = heap_blocks;
}

bool passes_in_child(const Setup& setup, int64_t step) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(kHangSeconds);
    run_with_fault(setup, step);
    _exit(0);
  }
  int status = -1;
  if (child > 0) waitpid(child, &status, 0);
  if (status != 0) std::fprintf(stderr, "Step %ld failed, with wait status %d\n", step, status);
  return status == 0;
}

int sweep(const Setup& setup, int64_t every) {
  constexpr int kMostFailures = 20;
  survey = static_cast<Survey*>(
      mmap(nullptr, sizeof(Survey), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  require(survey != MAP_FAILED, "cannot map the survey");
  // The first backtrace loads the unwinder, which must not happen while allocations fail.
  allocation_is_the_librarys();
  // The first run may leave a verdict in the cache, and the second its inspections beside that.
  for (int run = 0; run < 3; ++run) {
    survey->steps = 0;
    if (!passes_in_child(setup, 0)) return 1;
  }

  const char* only = std::getenv("SWEEP_TRACE");
  if (only != nullptr) return passes_in_child(setup, std::stoll(only)) ? 0 : 1;
  int64_t possible = 0, tried = 0, failures = 0;
  for (int64_t step = 1; step <= survey->steps && failures < kMostFailures; ++step) {
    if (survey->spared[step] || possible++ % every != 0) continue;
    ++tried;
    if (!passes_in_child(setup, step)) ++failures;
  }
  std::printf(R"({"possible": %ld, "tried": %ld, "statuses": %ld, "failures": %ld})"
              "\n",
              possible, tried, survey->statuses, failures);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace rocd::test

int main(int argc, char** argv) try {
  using namespace rocd;
  test::require(argc == 6, "Usage: sweep FAULT EVERY KIND cpu|gpu PROVIDER");
  const rocd_device device = std::string_view(argv[4]) == "cpu" ? cpu : gpu(1);
  return test::sweep({argv[1], {argv[3], 0}, device, argv[5]}, std::stoll(argv[2]));
} catch (const std::exception& error) {
  rocd::test::require(false, error.what());
}
