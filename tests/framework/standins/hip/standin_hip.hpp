// What the stand-in HIP runtime offers to tests and to the stand-ins of vendor libraries.
//
// Variables, read once:
//   ROCM_DISPATCH_SYSROOT  The made-up machine. Default: the one that the library is installed in.
//   STANDIN_HIP_ORDER      "1,0": numbers the GPUs otherwise than sysfs predicts, or drops some.
//   STANDIN_HIP_FAIL       "[FUNCTION][:NTH][=ERROR]", as standin_hip_fail.
//   STANDIN_HIP_KERNELS    "PART=FAULT,...", read when a kernel is looked up. One whose name has
//                          that part does "nothing", or all but its last workgroups ("partial"),
//                          or ends in a "fault", a "crash" or a "hang".
//   STANDIN_HIP_MEMORY     Bytes, as standin_hip_limit_memory.
//   STANDIN_HIP_TRACE      A file that gets a line "FUNCTION RESULT" for each call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "hip_api.hpp"

#pragma GCC visibility push(default)
extern "C" {

/// Queues work. `release` is called once `run` can no longer be, even if an error is returned.
int standin_hip_enqueue(void* stream, void (*run)(void*), void (*release)(void*), void* closure);

/// Whether the range lies within one live allocation of the current device. An empty one does.
bool standin_hip_is_device_range(const void* pointer, std::size_t size);

/// From within queued work: the next synchronization returns `error`, as after a kernel's fault.
void standin_hip_fail_work(int error);

/// From within queued work: it takes this long. From the first call on, events tell only such time,
/// and no longer the real one.
void standin_hip_spend(double milliseconds);

void standin_hip_set_last_error(int error);

/// The current device's processor, such as "gfx942". Within queued work, its stream's is current.
const char* standin_hip_arch();

/// Fails the `nth` call from now (0: every call) of `function` (null: of any function that can
/// fail) with `error`. Error 0 cancels the fault.
void standin_hip_fail(const char* function, int64_t nth, int error);

/// The function that the fault last set has struck; "" if none yet.
const char* standin_hip_failed_call();

/// Limits what may be allocated on each device.
void standin_hip_limit_memory(uint64_t bytes);

/// Calls so far of `function`, or of all if null.
int64_t standin_hip_calls(const char* function);

/// How many "allocations", "bytes", "streams", "events", "modules" or "graphs" exist.
int64_t standin_hip_live(const char* kind);
}
#pragma GCC visibility pop

namespace standin_hip {

/// Queues `work()`, in which device memory is accessible. A graph calls it again for each replay.
template <class Work>
int enqueue(void* stream, Work work) {
  return standin_hip_enqueue(
      stream, [](void* closure) { (*static_cast<Work*>(closure))(); },
      [](void* closure) { delete static_cast<Work*>(closure); }, new Work(std::move(work)));
}

}  // namespace standin_hip
