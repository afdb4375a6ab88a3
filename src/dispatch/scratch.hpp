// The memory that the library keeps for calls that bring no workspace.
#pragma once

#include <atomic>
#include <cstdint>
#include <forward_list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "dispatch/graph_scratch.hpp"

namespace rocd::impl {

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

  /// The stream, if a call has used it since the last release.
  std::optional<void*> user;

  void* reserve(const Hip& hip, void* stream, uint64_t bytes, bool capturing);
  [[nodiscard]] void* memory() const { return block_.memory; }

  /// Frees what no graph uses. The device must have finished with it.
  void release(const Hip& hip);

  /// Frees all that HIP will take back, whatever fails.
  void discard(const Hip& hip);

 private:
  DeviceBlock block_;
  GraphScratch graphs_;
};

/// One device's streams.
class StreamTable {
 public:
  /// Null if it is new. Takes no lock for a stream that was used lately.
  [[gnu::always_inline]] StreamScratch* find(void* stream) {
    const Key key = key_of(stream);
    Slot* slot = recent_[key % std::size(recent_)].load(std::memory_order_acquire);
    return slot != nullptr && slot->key == key ? &slot->scratch : look_up(key, /*adds=*/false);
  }

  StreamScratch& get(void* stream) { return *look_up(key_of(stream), /*adds=*/true); }

  /// The stream is being destroyed. Its entry goes to the next new stream, so that the table grows
  /// with the streams that exist at once and not with all that ever did.
  void forget(void* stream);

  /// Holds no lock during a visit, and allocates nothing.
  template <class Visit>
  void for_each(const Visit& visit) {
    std::unique_lock lock(mutex_);
    auto slot = slots_.begin();
    lock.unlock();
    for (; slot != slots_.end(); ++slot) visit(slot->scratch);
  }

 private:
  using Key = uintptr_t;
  static constexpr Key kVacant = UINTPTR_MAX;

  struct Slot {
    StreamScratch scratch;
    std::atomic<Key> key = kVacant;
  };

  /// The per-thread stream has one handle but is many streams, each known by an address of its own.
  static Key key_of(void* stream) {
    static constinit thread_local char this_thread = 0;
    const auto handle = reinterpret_cast<Key>(stream);
    return handle == hip::kPerThreadStream ? reinterpret_cast<Key>(&this_thread) : handle;
  }

  StreamScratch* look_up(Key key, bool adds);

  std::mutex mutex_;
  std::forward_list<Slot> slots_;  ///< Only ever added to, at the front.
  std::map<Key, Slot*> streams_;
  std::atomic<Slot*> recent_[127] = {};  ///< By key, modulo a prime.
};

}  // namespace rocd::impl
