// What a benchmark is made of.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string>
#include <vector>

#include "support/text.hpp"

namespace rocd::bench {

using impl::text;

class HipTimer;

// Where the work runs.
struct Target {
  Context context;
  rocd_device device = cpu;
  int cpu_threads = 1;
  void* stream = nullptr;
  const HipTimer* hip_timer = nullptr;  // Of that stream, on a GPU.
  bool small = false;                   // Tiny shapes, for emulators and tests.
  bool avx2 = false;                    // Nothing may use wider vectors.

  bool is_cpu() const { return device.type == ROCD_DEVICE_CPU; }
};

// A contender cannot take part. That is a note in its row, where any other exception fails the run.
struct Unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Workload {
 public:
  virtual ~Workload() = default;

  // One call. Returns what served it.
  virtual const char* run() = 0;

  // The seconds that so many calls take.
  virtual double time(int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t call = 0; call < calls; ++call) run();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  double flops = 0, bytes = 0;           // Per call.
  std::map<std::string, double> counts;  // Of anything else that a call does.
};

enum class Metric {
  kFlops,
  kBytes,
  kTime,
  kOverhead  // A time that is compared by difference, not by ratio.
};

// What a case is compared with: another case, a peer, or the fastest of peers joined by '|'.
// A second word in a peer's name asks it for another way to do the work.
struct Rival {
  std::string name;
  double target = 0;     // The least ratio of speeds; for an overhead, the most seconds. 0: none.
  bool is_slow = false;  // A call takes seconds, so it gets few repetitions.
};

struct Case {
  std::string name;
  std::function<std::unique_ptr<Workload>()> make;
  Metric metric = Metric::kFlops;
  std::vector<Rival> rivals;
  bool quick = false;
  std::string limit;        // The case that measures the most that the machine can do at such work.
  double most_seconds = 0;  // A target that needs no rival.
  bool shows_workspace = false;
  bool is_slow = false;  // As a Rival.
};

using Cases = std::vector<Case>;

// The cases keep a reference to the target.
void add_attention(Cases& cases, const Target& target);
void add_gemm(Cases& cases, const Target& target);
void add_four_bit(Cases& cases, const Target& target);
void add_weights(Cases& cases, const Target& target);
void add_dispatch(Cases& cases, const Target& target);
void add_limits(Cases& cases, const Target& target);

// One of the files that are installed for the benchmark, beside the library's kernels.
std::string bench_file(const std::string& name);

// The path of the HIP runtime that the library has chosen. Empty without one.
std::string hip_runtime_path(const Context& context);

// Runs one of the measurements that need a process of their own.
int measure_in_this_process(const std::vector<std::string>& arguments);
inline constexpr const char* kFreshProcessFlag = "--fresh-process";

// Enough memory that a pass over it leaves nothing useful in the last-level cache.
int64_t uncached_bytes(const Target& target);

}  // namespace rocd::bench
