// A workload that is one of the library's operations, which any provider or peer may do.
#pragma once

#include <cstring>
#include <string_view>

#include "array.hpp"
#include "hip_timer.hpp"

namespace rocd::bench {

class Operation : public Workload {
 public:
  // The same work as a peer is asked to do it: see peers/job.py.
  struct Job {
    std::string kind;
    std::vector<const Array*> inputs, outputs;
  };

  // Gives later calls to this provider, or with null to the library's choice.
  void use(const char* provider) { options_.provider = provider; }
  rocd_plan prepare() const { return prepare_(); }
  std::string explain() const { return explain_(); }

  const char* run() final { return run_(); }
  double time(int64_t calls) final {
    return target_.is_cpu() ? Workload::time(calls) : target_.hip_timer->time(*this, calls);
  }

  // Makes the next call the first, and spoils the outputs so that no earlier result can pass.
  void reset() {
    calls_ = 0;
    for (const Array* output : job_.outputs) {
      std::memset(output->host<char>(), 0xff, output->bytes());  // A NaN in every type.
      output->upload();
    }
  }
  // Compares some of the first call's outputs, in the host's copies, with float64 arithmetic, and
  // throws if they differ. `author` is the provider or peer.
  virtual void check(std::string_view author) const = 0;

  const Job& job() const { return job_; }

 protected:
  explicit Operation(const Target& target) : target_(target), options_{.stream = target.stream} {}

  // `nth_call(n)` gives the arguments of call n, such as a Gemm.
  template <class NthCall>
  void define(Job job, NthCall nth_call) {
    job_ = std::move(job);
    run_ = [=, this] { return target_.context.run(nth_call(calls_++), options_); };
    prepare_ = [=, this] { return target_.context.prepare(nth_call(0), options_); };
    explain_ = [=, this] { return target_.context.explain(nth_call(0), options_); };
  }

 private:
  const Target& target_;
  CallOptions options_;
  Job job_;
  std::function<const char*()> run_;
  std::function<rocd_plan()> prepare_;
  std::function<std::string()> explain_;
  int64_t calls_ = 0;
};

}  // namespace rocd::bench
