#include "dispatch/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "support/memory.hpp"

namespace rocd::impl {
namespace {

constexpr uint64_t kAlignment = ROCD_WORKSPACE_ALIGNMENT;

/// A sequence that grows by a token must not reallocate each time.
uint64_t with_room_to_grow(uint64_t bytes) {
  return bytes > kMaxAllocation ? bytes : std::max<uint64_t>(bytes + bytes / 4, 64 * 1024);
}

}  // namespace

/// The header of an allocation whose other `bytes` follow it.
struct alignas(kAlignment) HostScratch::Block {
  uint64_t bytes;
};

void* HostScratch::Lease::reserve(uint64_t bytes) {
  if (block_ == nullptr) block_ = owner_.this_threads_slot().exchange(nullptr);
  if (block_ == nullptr || block_->bytes < bytes) {
    std::free(std::exchange(block_, nullptr));
    const uint64_t capacity = std::min(with_room_to_grow(bytes), kMaxAllocation);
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

void HostScratch::give_back(Block* block) {
  if (Block* displaced = this_threads_slot().exchange(block)) std::free(displaced);
}

void HostScratch::release() {
  for (Slot& slot : slots_) std::free(slot.block.exchange(nullptr));
}

void* StreamScratch::reserve(const Hip& hip, void* stream, uint64_t bytes, bool capturing) {
  if (capturing) {
    if (bytes <= block_.bytes) return graphs_.reserve(hip, stream, bytes);
    fail(ROCD_NOT_PREPARED,
         "the stream is capturing, and the call needs {} bytes of scratch but has {}; call "
         "rocd_prepare on this stream first, or bring a workspace",
         bytes, block_.bytes);
  }
  if (bytes <= block_.bytes) return block_.memory;
  const RelaxedCapture relaxed(&hip);
  if (block_.memory != nullptr) {
    hip.check(hip.hipStreamSynchronize(stream), "wait for the stream");
    hip.check(hip.hipFree(block_.memory), "free scratch");
    block_ = {};
  }
  DeviceBlock grown{.bytes = with_room_to_grow(bytes)};
  const std::string action = text("allocate {} bytes of scratch", grown.bytes);
  hip.check(hip.hipMalloc(&grown.memory, grown.bytes), action);
  block_ = grown;
  return block_.memory;
}

void StreamScratch::release(const Hip& hip) {
  if (block_.memory == nullptr) return;
  const RelaxedCapture relaxed(&hip);
  hip.check(hip.hipFree(block_.memory), "free scratch");
  block_ = {};
}

void StreamScratch::discard(const Hip& hip) {
  graphs_.discard(hip);
  void* memory = std::exchange(block_, {}).memory;
  if (memory != nullptr && hip.hipFree(memory) != hip::kSuccess) hip.hipGetLastError();
}

StreamScratch* StreamTable::look_up(Key key, bool adds) {
  const std::lock_guard lock(mutex_);
  auto known = streams_.find(key);
  if (known == streams_.end()) {
    if (!adds) return nullptr;
    const auto vacant =
        std::ranges::find_if(slots_, [](Slot& slot) { return slot.key == kVacant; });
    known =
        streams_.emplace(key, vacant != slots_.end() ? &*vacant : &slots_.emplace_front()).first;
    known->second->key = key;
  }
  recent_[key % std::size(recent_)] = known->second;
  return &known->second->scratch;
}

void StreamTable::forget(void* stream) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = streams_.extract(key_of(stream))) entry.mapped()->key = kVacant;
}

}  // namespace rocd::impl
