// Runs the operation suite's trials on builtin-gpu, and notes which kernels it launches.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "gpu/interface/interface.hpp"
#include "kernels/operations/attention_trial.hpp"
#include "kernels/operations/four_bit_trial.hpp"
#include "kernels/operations/gemm_trial.hpp"
#include "kernels/operations/placement.hpp"

namespace rocd::suite {

namespace kernels = impl::gpu;

inline constexpr rocd_device kGpu = gpu(0);

/// The one that serves kGpu.
std::string chosen_code_object();

/// As built into it.
kernels::Target chosen_target();

/// The HIP runtime that the library has loaded.
void* hip_library();

/// Null if that has no function of this name.
void* hip_symbol(const char* name);

template <class... Args>
int call_hip(const char* name, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(hip_symbol(name))(args...);
}

/// What a stream was given while `work` ran.
class Graph {
 public:
  Graph(void* stream, const std::function<void()>& work) : stream_(stream) {
    EXPECT_EQ(call_hip("hipStreamBeginCapture", stream, 0), 0);
    work();
    EXPECT_EQ(call_hip("hipStreamEndCapture", stream, &graph_), 0);
    EXPECT_EQ(
        call_hip("hipGraphInstantiate", &executable_, graph_, nullptr, nullptr, std::size_t{0}), 0);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    call_hip("hipGraphExecDestroy", executable_);
    call_hip("hipGraphDestroy", graph_);
  }

  void launch() const { EXPECT_EQ(call_hip("hipGraphLaunch", executable_, stream_), 0); }

 private:
  void* stream_;
  void* graph_ = nullptr;
  void* executable_ = nullptr;
};

struct Launched {
  std::string kernel;
  int64_t grid[3];
};

class OnGpu : public testing::Test {
 protected:
  using Placements = std::vector<Placement>;

  OnGpu();

  [[nodiscard]] CallOptions options() const;
  [[nodiscard]] Placements place(Trial& trial) const;
  void run(const Trial& trial);
  uint64_t prepare(const Trial& trial) const;

  /// Reads the placed operands back. If not `served`, they must be as they were.
  void expect_results(Trial& trial, const Placements& placements, bool served = true) const;

  /// Runs a call and checks its results.
  template <class Spec>
  void verify(const Spec& spec) {
    const auto trial = make_trial(spec, ++seed_);
    const Placements placements = place(*trial);
    run(*trial);
    expect_results(*trial, placements);
  }

  /// The names of the latest call's kernels.
  [[nodiscard]] std::vector<std::string> launched_names() const;

  std::vector<Launched> launched_;  ///< By the latest call.
  Context context_;
  Stream stream_;

 private:
  uint64_t seed_ = 0;
};

}  // namespace rocd::suite
