// What a benchmark is made of.
#pragma once

#include <functional>
#include <memory>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string>
#include <vector>

namespace rocd::bench {

// Where the work runs.
struct Target {
  Context context;
  rocd_device device = cpu;
  const char* provider = nullptr;
  int cpu_threads = 1;

  bool is_cpu() const { return device.type == ROCD_DEVICE_CPU; }

  // Returns, when the work is done, the provider that did it.
  template <class Operation>
  const char* run(const Operation& operation) const {
    const char* served_by = context.run(operation, {.provider = provider});
    context.synchronize(device);
    return served_by;
  }
};

class Workload {
 public:
  virtual ~Workload() = default;

  // One iteration. Returns what served it.
  virtual const char* run() = 0;
  // Compares some of the results with float64 arithmetic, and throws if they differ.
  virtual void check() {}

  // Per iteration. Each is reported unless it is 0.
  double flops = 0, bytes = 0;
};

enum class Metric { kFlops, kBytes, kTime };

struct Case {
  std::string name;
  std::function<std::unique_ptr<Workload>()> make;
  Metric metric = Metric::kFlops;
  std::string peer;  // The case that this one is compared with.
  bool quick = false;
  bool own_threads = false;  // It runs on threads other than the library's.
};

using Cases = std::vector<Case>;

class OpenBlas;

// The cases keep references to the arguments.
void add_attention(Cases& cases, const Target& target);
void add_gemm(Cases& cases, const Target& target, const OpenBlas* openblas);
void add_four_bit(Cases& cases, const Target& target);
void add_dispatch(Cases& cases, const Target& target);

}  // namespace rocd::bench
