// The harness must catch what it claims to catch.
#include "host/workgroup.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace rocd::impl::gpu::host {
namespace {

constexpr uint32_t kThreads = 64;

int launch(void (*run)(const void*, void*), const void* arguments = nullptr) {
  Kernel kernel = {"test", run, 0, kThreads * sizeof(uint32_t), kThreads, 32};
  const uint32_t grid[] = {2, 1, 1};
  const uint32_t block[] = {kThreads, 1, 1};
  return host_kernel_launch(&kernel, grid, block, arguments, 0);
}

/// How many threads see what the thread opposite wrote.
template <bool kBarrier>
int count_exchanges() {
  static int seen;
  seen = 0;
  const int status = launch([](const void*, void* shared) {
    auto* cells = static_cast<uint32_t*>(shared);
    cells[position.thread] = 1;
    if (kBarrier) wait_for_workgroup(1);
    seen += cells[kThreads - 1 - position.thread] == 1 ? 1 : 0;
  });
  EXPECT_EQ(status, 0);
  return seen;
}

TEST(HostWorkgroup, AMissingBarrierChangesTheResult) {
  EXPECT_EQ(count_exchanges<true>(), 2 * kThreads);
  EXPECT_LT(count_exchanges<false>(), 2 * kThreads);
}

TEST(HostWorkgroup, DivergenceFailsTheLaunchAndNotTheNext) {
  const auto different_barriers = [](const void*, void*) {
    wait_for_workgroup(position.thread < 32 ? 1 : 2);
  };
  const auto early_exit = [](const void*, void*) {
    if (position.thread < 32) wait_for_workgroup(1);
  };
  const auto inactive_lane = [](const void*, void*) {
    if (position.thread != 5) wait_for_wave([](void* const*) {}, nullptr);
  };
  EXPECT_NE(launch(different_barriers), 0);
  EXPECT_NE(launch(early_exit), 0);
  EXPECT_NE(launch(inactive_lane), 0);
  EXPECT_EQ(count_exchanges<true>(), 2 * kThreads);
}

}  // namespace
}  // namespace rocd::impl::gpu::host
