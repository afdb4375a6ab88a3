#include "operation.hpp"

#include <cstring>

#include "hip_timer.hpp"

namespace rocd::bench {

double Operation::time(int64_t calls) {
  if (target_.is_cpu()) return Workload::time(calls);
  return target_.hip_timer->time(*this, calls);
}

void Operation::reset() {
  calls_ = 0;
  for (const Array* output : job_.outputs) {
    std::memset(output->host<char>(), 0xff, output->bytes());  // A NaN in every type.
    output->upload();
  }
}

}  // namespace rocd::bench
