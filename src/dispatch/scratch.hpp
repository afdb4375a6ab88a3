// The memory that the library keeps for calls that bring no workspace.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "platform/hip.hpp"

namespace rocd::impl {

/// Aligned to ROCD_WORKSPACE_ALIGNMENT; freed with std::free. Throws ROCD_OUT_OF_MEMORY.
void* allocate_host(uint64_t bytes);

/// Lock-free, so that CPU calls neither contend nor hang in a forked child.
class HostScratch {
  struct Block;

 public:
  /// A block, on loan for one call.
  class Lease {
   public:
    explicit Lease(HostScratch& owner) : owner_(owner) {}
    ~Lease() {
      if (block_ != nullptr) owner_.give_back(block_);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    void* reserve(uint64_t bytes);

   private:
    HostScratch& owner_;
    Block* block_ = nullptr;
  };

  ~HostScratch() { release(); }

  /// Frees the blocks that are not on loan.
  void release();

 private:
  struct alignas(64) Slot {
    std::atomic<Block*> block = nullptr;
  };

  std::atomic<Block*>& this_threads_slot();
  void give_back(Block* block);

  Slot slots_[64];
};

/// One stream's scratch. Work on a stream is ordered, so its calls can share a buffer as long as
/// each enqueues all its work while holding `mutex`.
class StreamScratch {
 public:
  std::mutex mutex;

  void* reserve(const Hip& hip, void* stream, uint64_t bytes, bool capturing);

  /// The device must have finished with the memory.
  void release(const Hip& hip, bool even_if_captured);

  /// A graph outlives its stream, whose handle HIP may reuse: keep its memory, but lend it no more.
  void retire_if_captured();

 private:
  void* memory_ = nullptr;
  uint64_t bytes_ = 0;
  bool captured_ = false;
  std::vector<void*> held_by_graphs_;
};

/// One device's streams.
class StreamTable {
 public:
  StreamScratch& get(void* stream);
  std::vector<std::pair<void*, StreamScratch*>> all();

 private:
  std::mutex mutex_;
  // The per-thread stream has one handle but is many streams.
  std::map<std::pair<void*, std::thread::id>, StreamScratch> streams_;
};

}  // namespace rocd::impl
