// What the probe helper and the Python package find with dlsym. None is in a header, or stable.
#include <rocm_dispatch/rocm_dispatch.h>

#include <atomic>

#include "common/weight_formats.hpp"
#include "dispatch/probe/helper_process.hpp"

namespace {

using GompParallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

struct Tasks {
  int32_t count;
  rocd_task_fn task;
  void* argument;
  std::atomic<int32_t> next = 0;
};

void run_tasks(void* data) {
  Tasks& tasks = *static_cast<Tasks*>(data);
  for (int32_t index = tasks.next++; index < tasks.count; index = tasks.next++) {
    tasks.task(tasks.argument, index);
  }
}

}  // namespace

extern "C" ROCD_API void rocd_serve_probe(char** request) { rocd::impl::serve_probe(request); }

/// Null past the last.
extern "C" ROCD_API const char* rocd_format_name(rocd_format_4bit format) {
  using namespace rocd::impl;
  return format >= 1 && format <= kCodebookCount ? codebook_of(format).name : nullptr;
}

extern "C" ROCD_API const char* rocd_weight_format_name(rocd_weight_format format) {
  using namespace rocd::impl;
  return format >= 1 && format <= kWeightFormatCount ? weight_format(format).name : nullptr;
}

/// A rocd_parallel_for_fn over an OpenMP runtime that the host has loaded, for hosts such as Python
/// that cannot write one themselves. `gomp_parallel` is the address of its GOMP_parallel.
extern "C" ROCD_API void rocd_openmp_parallel_for(void* gomp_parallel, int32_t count,
                                                  rocd_task_fn task, void* argument) {
  Tasks tasks{count, task, argument};
  if (count <= 1) return run_tasks(&tasks);
  // Always the whole team: GNU's runtime ends the threads that a smaller one leaves out.
  reinterpret_cast<GompParallel>(gomp_parallel)(run_tasks, &tasks, 0, 0);
}
