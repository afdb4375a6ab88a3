// Times work on a stream with HIP events.
#pragma once

#include "workload.hpp"

namespace rocd::bench {

class HipTimer {
 public:
  // `runtime` is the path of the HIP runtime that the library has loaded. No other is brought in.
  HipTimer(const std::string& runtime, int device, void* stream);
  ~HipTimer();
  HipTimer(const HipTimer&) = delete;
  HipTimer& operator=(const HipTimer&) = delete;

  // The seconds that the stream spends on so many calls, launched without waiting in between.
  double time(Workload& workload, int64_t calls) const;

 private:
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const;

  void* runtime_;
  void* stream_;
  void* start_ = nullptr;
  void* stop_ = nullptr;
};

}  // namespace rocd::bench
