#pragma once

#include <atomic>
#include <cstdint>

namespace rocd::impl {

/// Pages that HIP has not refused for one GPU. Asking takes a lock and a search within HIP, for
/// each operand of each call, and most calls bring the same addresses as earlier ones.
class ReachablePages {
 public:
  [[nodiscard]] bool has(const void* pointer) const {
    return pages_[slot_of(pointer)].load(std::memory_order_relaxed) == page_of(pointer);
  }

  void add(const void* pointer) {
    pages_[slot_of(pointer)].store(page_of(pointer), std::memory_order_relaxed);
  }

  /// Memory is being freed, and its addresses may return as the host's.
  void clear() {
    for (auto& page : pages_) page.store(0, std::memory_order_relaxed);
  }

 private:
  static constexpr int kSlotBits = 9;

  /// Its last byte, so that no page is 0.
  static uintptr_t page_of(const void* pointer) {
    return reinterpret_cast<uintptr_t>(pointer) | 0xfff;
  }
  static uint64_t slot_of(const void* pointer) {
    return page_of(pointer) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits);
  }

  std::atomic<uintptr_t> pages_[1 << kSlotBits] = {};
};

}  // namespace rocd::impl
