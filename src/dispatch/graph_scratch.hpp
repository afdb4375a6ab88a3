#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "platform/hip.hpp"

namespace rocd::impl {

struct DeviceBlock {
  void* memory = nullptr;
  uint64_t bytes = 0;
};

/// The scratch of the graphs captured on one stream. Each has its own, since graphs may be replayed
/// at once. A destroyed graph's goes to a later one, if HIP can tell that no executable of it is
/// left. It is never freed early.
class GraphScratch {
 public:
  /// For the capture that `stream` is in.
  void* reserve(const Hip& hip, void* stream, uint64_t bytes);

  /// Frees all that HIP will take back, whatever fails.
  void discard(const Hip& hip);

 private:
  struct Loan {
    DeviceBlock block;
    unsigned long long capture = 0;
    std::shared_ptr<std::atomic<bool>> is_held = std::make_shared<std::atomic<bool>>(false);
  };

  static void lend(const Hip& hip, void* graph, Loan& loan);

  std::vector<Loan> loans_;
};

}  // namespace rocd::impl
