#include "host/workgroup.hpp"

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

// Null unless AddressSanitizer is present, which must be told when the stack changes.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier)
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
// NOLINTEND(bugprone-reserved-identifier)
}

namespace rocd::impl::gpu::host {

Position position;

namespace {

constexpr std::size_t kStackBytes = 128 << 10;
/// What a thread has stopped for: the wave, the workgroup, or (with neither) nothing more.
struct Wait {
  void (*combine)(void* const*) = nullptr;
  int line = 0;

  bool operator==(const Wait&) const = default;
};

struct Fiber {
  void* resume[5] = {};  ///< For __builtin_setjmp: swapcontext would make a system call each time.
  std::unique_ptr<char[]> memory;
  const void* stack = nullptr;
  std::size_t stack_bytes = kStackBytes;
  Wait wait;
  bool started = false;
};

struct Workgroup {
  Fiber scheduler = {.started = true};
  Fiber threads[kMostThreads];
  void* data[kMostThreads] = {};
  const Kernel* kernel = nullptr;
  const void* arguments = nullptr;
  void* shared = nullptr;
};

// Fibers serve launch after launch. A failed launch leaves them mid-kernel, and they are replaced.
std::unique_ptr<Workgroup> group;

std::vector<Kernel>& kernels() {
  static std::vector<Kernel> all;
  return all;
}

void thread_main();

[[gnu::noinline, gnu::no_sanitize_address]] void enter(Fiber& fiber) {
  if (std::exchange(fiber.started, true)) __builtin_longjmp(fiber.resume, 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.memory.get(), .ss_size = kStackBytes};
  makecontext(&context, thread_main, 0);
  setcontext(&context);
}

void arrive(void* fake_stack, bool from_scheduler) {
  if (!__sanitizer_finish_switch_fiber) return;
  Fiber& scheduler = group->scheduler;
  __sanitizer_finish_switch_fiber(fake_stack, from_scheduler ? &scheduler.stack : nullptr,
                                  from_scheduler ? &scheduler.stack_bytes : nullptr);
}

[[gnu::noinline, gnu::no_sanitize_address]] void switch_fiber(Fiber& from, Fiber& to) {
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  }
  if (__builtin_setjmp(from.resume) == 0) enter(to);
  arrive(fake_stack, &from != &group->scheduler);
}

void stop(Wait wait) {
  Fiber& self = group->threads[position.thread];
  self.wait = wait;
  switch_fiber(self, group->scheduler);
}

void thread_main() {
  arrive(nullptr, true);
  for (;;) {
    group->kernel->run(group->arguments, group->shared);
    stop({});
  }
}

bool all_agree(int first, int count) {
  const Fiber* fibers = group->threads + first;
  return std::all_of(fibers, fibers + count, [&](auto& one) { return one.wait == fibers->wait; });
}

/// Runs a wave as far as it can get alone, so that a missing barrier shows as a wrong result.
bool run_wave(int first, bool backwards) {
  const int lanes = group->kernel->wave;
  for (;;) {
    for (int i = 0; i < lanes; ++i) {
      position.thread = first + (backwards ? lanes - 1 - i : i);
      Fiber& fiber = group->threads[position.thread];
      if (!fiber.memory) {
        fiber.memory = std::make_unique_for_overwrite<char[]>(kStackBytes);
        fiber.stack = fiber.memory.get();
      }
      switch_fiber(group->scheduler, fiber);
    }
    if (!all_agree(first, lanes)) return false;
    const auto combine = group->threads[first].wait.combine;
    if (!combine) return true;
    combine(group->data + first);
  }
}

/// Every other workgroup runs its threads in reverse, to expose a race in either direction.
bool run_workgroup(bool backwards) {
  const Kernel& kernel = *group->kernel;
  std::memset(group->shared, 0xff, kernel.shared_bytes);  // NaN in every type.
  do {
    for (int i = 0; i < kernel.threads; i += kernel.wave) {
      if (!run_wave(backwards ? kernel.threads - kernel.wave - i : i, backwards)) return false;
    }
    if (!all_agree(0, kernel.threads)) return false;
  } while (group->threads[0].wait != Wait{});
  return true;
}

bool run_grid(const Kernel& kernel, const uint32_t grid[3], const void* arguments) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!group) group = std::make_unique<Workgroup>();
  std::vector<char> shared(kernel.shared_bytes);
  group->kernel = &kernel;
  group->arguments = arguments;
  group->shared = shared.data();
  Index3& block = position.block;
  for (block.z = 0; block.z < grid[2]; ++block.z) {
    for (block.y = 0; block.y < grid[1]; ++block.y) {
      for (block.x = 0; block.x < grid[0]; ++block.x) {
        if (run_workgroup((block.x + block.y + block.z) % 2 != 0)) continue;
        group.reset();
        return false;
      }
    }
  }
  return true;
}

int complain(const Kernel& kernel, const char* fault) {
  std::fprintf(stderr, "%s: %s\n", kernel.name, fault);
  return 1;
}

}  // namespace

bool add_kernel(const Kernel& kernel) {
  kernels().push_back(kernel);
  return true;
}

void wait_for_workgroup(int line) { stop({.line = line}); }

void wait_for_wave(void (*combine)(void* const*), void* data) {
  group->data[position.thread] = data;
  stop({.combine = combine});
}

}  // namespace rocd::impl::gpu::host

using namespace rocd::impl::gpu::host;

void* host_kernel_find(const char* name) {
  for (Kernel& kernel : kernels()) {
    if (std::strcmp(kernel.name, name) == 0) return &kernel;
  }
  return nullptr;
}

int host_kernel_launch(void* handle, const uint32_t grid[3], const uint32_t block[3],
                       const void* arguments, std::size_t size) {
  const auto& kernel = *static_cast<const Kernel*>(handle);
  if (size != kernel.argument_bytes) return complain(kernel, "wrong size of arguments");
  if (block[0] != static_cast<uint32_t>(kernel.threads) || block[1] != 1 || block[2] != 1) {
    return complain(kernel, "wrong size of workgroup");
  }
  if (run_grid(kernel, grid, arguments)) return 0;
  return complain(kernel, "not all threads reach the same barrier or exchange");
}
