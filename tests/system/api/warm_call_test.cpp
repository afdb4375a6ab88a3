// A warm CPU call allocates nothing, takes no lock and makes no system call: as it comes, and while
// following a tuning result and recording. This program counts the first two by standing in for the
// C library, and has the kernel end it at the third.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <rocm_dispatch/rocm_dispatch.hpp>

namespace {

enum Outcome { kClean = 0, kAllocated = 1, kLocked = 2, kSkipped = 77 };

constinit int offences = kClean;

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool forbid_system_calls() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const sock_fprog program{std::size(rules), rules};
  return prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

[[noreturn]] void call_warmly(bool tuned) {
  using namespace rocd;
  constexpr int64_t kDim = 32, kFewestKeys = 33, kMostKeys = 64;
  static float memory[4][kMostKeys * kDim];
  const auto tensor = [](int index, const Dims& shape) {
    return Tensor(memory[index], f32, shape);
  };
  const Gemm gemm{.a = tensor(0, {4, kDim}), .b = tensor(1, {kDim, 4}), .out = tensor(2, {4, 4})};
  const auto decode = [&](int64_t keys) {
    const Tensor cache = tensor(1, {1, 1, keys, kDim});
    return Attention{tensor(0, {1, 2, 1, kDim}), cache, cache, tensor(2, {1, 2, 1, kDim})};
  };
  const Quantized weights{.packed = {memory[1], u8, {4 * kDim / 2}}, .absmax = tensor(3, {2})};
  const Matmul4bit matmul{.x = tensor(0, {1, kDim}), .weights = weights, .out = tensor(2, {1, 4})};
  const MatmulQuantized experts{.x = tensor(0, {2, kDim}),
                                .weights = {.format = ROCD_WEIGHTS_Q4_0,
                                            .expert_count = 2,
                                            .n = 4,
                                            .k = kDim,
                                            .codes = {memory[1], u8, {2, 4, 18}}},
                                .experts = {memory[3], i32, {2, 1}},
                                .out = tensor(2, {2, 1, 4})};

  // Waking the pool's threads is a system call, but the work's and not the dispatch's.
  const Context context({.home = tuned ? WORK_FOLDER : WORK_FOLDER "/none",
                         .hermetic = ROCD_ON,
                         .num_threads = 1,
                         .record = tuned ? WORK_FOLDER "/record" : nullptr});
  if (tuned) {
    context.tune(gemm, {}, {.seconds = 1e-4});
    context.tune(decode(kMostKeys), {}, {.seconds = 1e-4});
  }
  const auto call_each = [&](int64_t keys) {
    context.run(gemm);
    context.run(decode(keys));
    context.run(matmul, {.provider = "builtin-cpu"});
    context.run(experts);
  };
  call_each(kFewestKeys);
  if (offences != (kAllocated | kLocked)) std::abort();  // The counting must be seen to work.
  if (!forbid_system_calls()) _exit(kSkipped);
  offences = kClean;
  for (int64_t keys = kFewestKeys; keys <= kMostKeys; ++keys) call_each(keys);
  _exit(offences);
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* __libc_calloc(std::size_t count, std::size_t size);
extern "C" void* __libc_realloc(void* memory, std::size_t size);
extern "C" void* __libc_memalign(std::size_t alignment, std::size_t size);
// NOLINTEND(bugprone-reserved-identifier)

void* malloc(std::size_t size) noexcept { return offences |= kAllocated, __libc_malloc(size); }

void* calloc(std::size_t count, std::size_t size) noexcept {
  return offences |= kAllocated, __libc_calloc(count, size);
}

void* realloc(void* memory, std::size_t size) noexcept {
  return offences |= kAllocated, __libc_realloc(memory, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return offences |= kAllocated, __libc_memalign(alignment, size);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return offences |= kLocked, next<int(pthread_mutex_t*)>(__func__)(mutex);
}

int pthread_rwlock_rdlock(pthread_rwlock_t* lock) noexcept {
  return offences |= kLocked, next<int(pthread_rwlock_t*)>(__func__)(lock);
}
#pragma GCC visibility pop

int main() try {
  for (const bool tuned : {false, true}) {
    const pid_t child = fork();
    if (child == 0) call_warmly(tuned);
    int status = 0;
    waitpid(child, &status, 0);
    const int outcome = WEXITSTATUS(status);
    if (status == 0) continue;
    if (outcome == kSkipped) return kSkipped;
    std::printf("a warm call%s %s\n", tuned ? ", tuned and recorded," : "",
                WTERMSIG(status) == SIGSYS    ? "made a system call"
                : (outcome & kAllocated) != 0 ? "allocated"
                : (outcome & kLocked) != 0    ? "took a lock"
                                              : "could not be watched");
    return 1;
  }
} catch (const std::exception& error) {
  std::puts(error.what());
  std::fflush(stdout);
  std::abort();
}
