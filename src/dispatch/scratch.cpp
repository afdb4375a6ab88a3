#include "dispatch/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr uint64_t kAlignment = ROCD_WORKSPACE_ALIGNMENT;
constexpr uint64_t kMaxBytes = uint64_t{1} << 60;

/// A sequence that grows by a token must not reallocate each time.
uint64_t with_room_to_grow(uint64_t bytes) {
  return bytes > kMaxBytes ? bytes : std::max<uint64_t>(bytes + bytes / 4, 64 * 1024);
}

}  // namespace

void* allocate_host(uint64_t bytes) {
  void* memory = nullptr;
  if (bytes > kMaxBytes || posix_memalign(&memory, kAlignment, bytes) != 0) {
    fail(ROCD_OUT_OF_MEMORY, "cannot allocate {} bytes of host memory", bytes);
  }
  return memory;
}

/// The header of an allocation whose other `bytes` follow it.
struct alignas(kAlignment) HostScratch::Block {
  uint64_t bytes;
};

void* HostScratch::Lease::reserve(uint64_t bytes) {
  if (block_ == nullptr) block_ = owner_.this_threads_slot().exchange(nullptr);
  if (block_ == nullptr || block_->bytes < bytes) {
    std::free(std::exchange(block_, nullptr));
    const uint64_t capacity = std::min(with_room_to_grow(bytes), kMaxBytes);
    block_ = new (allocate_host(sizeof(Block) + capacity)) Block{capacity};
  }
  return block_ + 1;
}

std::atomic<HostScratch::Block*>& HostScratch::this_threads_slot() {
  static constinit std::atomic<unsigned> threads = 0;
  static constinit thread_local unsigned number = 0;
  if (number == 0) number = ++threads;
  return slots_[number % std::size(slots_)].block;
}

void HostScratch::give_back(Block* block) { std::free(this_threads_slot().exchange(block)); }

void HostScratch::release() {
  for (Slot& slot : slots_) std::free(slot.block.exchange(nullptr));
}

void* StreamScratch::reserve(const Hip& hip, void* stream, uint64_t bytes, bool capturing) {
  if (bytes > bytes_) {
    if (capturing) {
      fail(ROCD_NOT_PREPARED,
           "the stream is capturing, and the call needs {} bytes of scratch but has {}; call "
           "rocd_prepare on this stream first, or bring a workspace",
           bytes, bytes_);
    }
    retire_if_captured();
    if (memory_ != nullptr) hip.check(hip.hipStreamSynchronize(stream), "wait for the stream");
    release(hip, false);
    const uint64_t capacity = with_room_to_grow(bytes);
    void* memory = nullptr;
    hip.check(hip.hipMalloc(&memory, capacity), text("allocate {} bytes of scratch", capacity));
    memory_ = memory;
    bytes_ = capacity;
  }
  captured_ |= capturing;
  return memory_;
}

void StreamScratch::retire_if_captured() {
  if (!captured_) return;
  held_by_graphs_.push_back(memory_);
  memory_ = nullptr;
  bytes_ = 0;
  captured_ = false;
}

void StreamScratch::release(const Hip& hip, bool even_if_captured) {
  if (even_if_captured) {
    retire_if_captured();
    for (; !held_by_graphs_.empty(); held_by_graphs_.pop_back()) {
      hip.check(hip.hipFree(held_by_graphs_.back()), "free scratch");
    }
  }
  if (memory_ == nullptr || captured_) return;
  hip.check(hip.hipFree(memory_), "free scratch");
  memory_ = nullptr;
  bytes_ = 0;
}

StreamScratch& StreamTable::get(void* stream) {
  const bool per_thread = reinterpret_cast<uintptr_t>(stream) == hip::kPerThreadStream;
  const std::lock_guard lock(mutex_);
  return streams_[{stream, per_thread ? std::this_thread::get_id() : std::thread::id()}];
}

std::vector<std::pair<void*, StreamScratch*>> StreamTable::all() {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<void*, StreamScratch*>> result;
  result.reserve(streams_.size());
  for (auto& [key, scratch] : streams_) result.emplace_back(key.first, &scratch);
  return result;
}

}  // namespace rocd::impl
