#include "cpu/core/team.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rocd::impl::cpu {

// <cfenv> would also save and load the x87 unit, which takes longer than a small call.
#ifdef __x86_64__
DefaultFloatingPoint::DefaultFloatingPoint() : control_(_mm_getcsr()) {
  if ((control_ & ~uint64_t{_MM_EXCEPT_MASK}) != _MM_MASK_MASK) _mm_setcsr(_MM_MASK_MASK);
}

DefaultFloatingPoint::~DefaultFloatingPoint() { _mm_setcsr(static_cast<uint32_t>(control_)); }
#else
DefaultFloatingPoint::DefaultFloatingPoint() {
  asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(control_), "=r"(status_));
  if (control_ != 0) asm volatile("msr fpcr, xzr" : : : "memory");
}

DefaultFloatingPoint::~DefaultFloatingPoint() {
  if (control_ != 0) asm volatile("msr fpcr, %0" : : "r"(control_) : "memory");
  asm volatile("msr fpsr, %0" : : "r"(status_) : "memory");
}
#endif

int64_t Team::workers_for(double cycles) const {
  // A few times what it costs to wake a sleeping thread.
  constexpr double kCyclesPerWorker = 100'000;
  if (!launch_.parallel_for || launch_.threads < 1) return 1;
  return static_cast<int64_t>(std::clamp<double>(cycles / kCyclesPerWorker, 1, launch_.threads));
}

void Team::start(int64_t workers, rocd_task_fn task, void* argument) const {
  if (workers == 1) {
    task(argument, 0);
  } else if (workers > 1) {
    launch_.parallel_for(launch_.parallel_for_user, static_cast<int32_t>(workers), task, argument);
  }
}

}  // namespace rocd::impl::cpu
