#include "dispatch/graph_scratch.hpp"

#include <bit>
#include <tuple>
#include <utility>

namespace rocd::impl {

void* GraphScratch::reserve(const Hip& hip, void* stream, uint64_t bytes) {
  int status = 0;
  unsigned long long capture = 0;
  void* graph = nullptr;
  if (hip.hipStreamGetCaptureInfo_v2 != nullptr) {
    hip.check(hip.hipStreamGetCaptureInfo_v2(stream, &status, &capture, &graph, nullptr, nullptr),
              "query the capture");
  }
  Loan* vacant = nullptr;
  for (Loan& loan : loans_) {
    if (loan.block.bytes < bytes) continue;
    if (!*loan.is_held) {
      if (hip.executables_own_objects()) vacant = &loan;
    } else if (loan.capture == capture) {
      return loan.block.memory;
    }
  }
  const RelaxedCapture relaxed(&hip);
  if (vacant == nullptr) {
    loans_.reserve(loans_.size() + 1);
    Loan loan;
    // In powers of two, so that a graph's ever larger calls waste at most half.
    loan.block.bytes = std::bit_ceil(bytes);
    hip.check(hip.hipMalloc(&loan.block.memory, loan.block.bytes), "allocate a graph's scratch");
    vacant = &loans_.emplace_back(std::move(loan));
  }
  vacant->capture = capture;
  lend(hip, graph, *vacant);
  return vacant->block.memory;
}

void GraphScratch::lend(const Hip& hip, void* graph, Loan& loan) {
  constexpr unsigned kNoDestructorSync = 1, kMoveToGraph = 1;
  // The graph may outlive this object.
  using Flag = std::shared_ptr<std::atomic<bool>>;
  const auto give_back = [](void* held) {
    const std::unique_ptr<Flag> flag(static_cast<Flag*>(held));
    **flag = false;
  };
  auto flag = std::make_unique<Flag>(loan.is_held);
  if (graph != nullptr && hip.hipUserObjectCreate && hip.hipGraphRetainUserObject) {
    void* object = nullptr;
    hip.check(hip.hipUserObjectCreate(&object, flag.get(), give_back, 1, kNoDestructorSync),
              "watch a graph");
    std::ignore = flag.release();
    hip.check(hip.hipGraphRetainUserObject(graph, object, 1, kMoveToGraph), "watch a graph");
  }
  *loan.is_held = true;
}

void GraphScratch::discard(const Hip& hip) {
  for (const Loan& loan : std::exchange(loans_, {})) {
    if (hip.hipFree(loan.block.memory) != hip::kSuccess) hip.hipGetLastError();
  }
}

}  // namespace rocd::impl
