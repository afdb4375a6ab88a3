// Device memory: one arena that is PROT_NONE except while work runs.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "platform/sysfs.hpp"
#include "runtime.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, size) (void)0
#endif

namespace standin_hip {
namespace {

constexpr std::size_t kArenaBytes = std::size_t{32} << 30;
constexpr std::size_t kAlignment = 256;
constexpr std::size_t kRedZone = 256;
constexpr std::size_t kPage = 64 << 10;   // A multiple of every host's.
constexpr std::size_t kLarge = 16 << 20;  // Only so much is filled, so huge buffers stay unbacked.
constexpr int kGarbage = 0xff;            // NaN in every floating type, and -1 in integers.

std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) / unit * unit;
}

struct Allocation {
  std::size_t size;
  int device;
};

class Arena {
 public:
  Arena()
      : base_(static_cast<char*>(mmap(nullptr, kArenaBytes, PROT_NONE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (base_ == MAP_FAILED) die("cannot reserve addresses for device memory");
    const auto setting = rocd::impl::environment_variable("STANDIN_HIP_MEMORY");
    limit_ = rocd::impl::parse_unsigned(setting.value_or("")).value_or(kArenaBytes);
  }

  void limit(uint64_t bytes) { limit_ = bytes; }

  void open() {
    if (openings_++ == 0) protect(PROT_READ | PROT_WRITE);
  }

  void close() {
    if (--openings_ == 0) protect(PROT_NONE);
  }

  uint64_t free_bytes(int device) {
    const uint64_t room = std::min({limit_, gpu_at(device).memory_bytes, uint64_t{kArenaBytes}});
    return room - std::min(room, used_[device]);
  }

  void* allocate(std::size_t size, int device) {
    char* const start = find_gap(size);
    const auto end = static_cast<std::size_t>(start - base_) + padded(size);
    require(end + kPage <= kArenaBytes, kOutOfMemory);
    extent_ = std::max(extent_, round_up(end, kPage));
    if (openings_ > 0) protect(PROT_READ | PROT_WRITE);
    allocations_[start] = {size, device};
    account(device, 1, size);

    const DeviceAccess access;
    ASAN_UNPOISON_MEMORY_REGION(start - kRedZone, kRedZone + padded(size));
    std::memset(start - kRedZone, kGarbage, kRedZone + std::min(size, kLarge));
    std::memset(start + size, kGarbage, padded(size) - size);
    ASAN_POISON_MEMORY_REGION(start - kRedZone, kRedZone);
    ASAN_POISON_MEMORY_REGION(start + size, padded(size) - size);
    return start;
  }

  void release(char* start) {
    const auto [size, device] = allocations_.at(start);
    const DeviceAccess access;
    check_red_zone(start - kRedZone, kRedZone, size);
    check_red_zone(start + size, padded(size) - size, size);
    std::memset(start, kGarbage, std::min(size, kLarge));
    if (size > kLarge) {
      const std::size_t offset = round_up(static_cast<std::size_t>(start - base_), kPage);
      madvise(base_ + offset, size / kPage * kPage - kPage, MADV_DONTNEED);
    }
    ASAN_POISON_MEMORY_REGION(start - kRedZone, kRedZone + padded(size));
    allocations_.erase(start);
    account(device, -1, size);
  }

  [[nodiscard]] bool starts_allocation(char* pointer) const {
    return allocations_.contains(pointer);
  }

  [[nodiscard]] bool contains(const void* pointer) const {
    return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(base_) < kArenaBytes;
  }

  /// The device whose one allocation holds the whole range, or -1.
  [[nodiscard]] int owner(const void* pointer, std::size_t size) const {
    const char* const first = static_cast<const char*>(pointer);
    auto after = allocations_.upper_bound(first);
    if (!contains(pointer) || after == allocations_.begin()) return -1;
    const auto& [start, allocation] = *--after;
    const auto offset = static_cast<std::size_t>(first - start);
    return offset < allocation.size && size <= allocation.size - offset ? allocation.device : -1;
  }

 private:
  /// With the red zone that follows.
  static std::size_t padded(std::size_t size) { return round_up(size, kAlignment) + kRedZone; }

  static void check_red_zone(char* zone, std::size_t length, std::size_t size) {
    ASAN_UNPOISON_MEMORY_REGION(zone, length);
    if (zone[0] != static_cast<char>(kGarbage) || std::memcmp(zone, zone + 1, length - 1) != 0) {
      die(rocd::impl::text("work wrote outside an allocation of {} bytes", size));
    }
  }

  [[nodiscard]] char* find_gap(std::size_t size) const {
    char* candidate = base_ + kRedZone;
    for (const auto& [start, allocation] : allocations_) {
      if (candidate + padded(size) + kRedZone <= start) break;
      candidate = start + padded(allocation.size) + kRedZone;
    }
    return candidate;
  }

  void protect(int protection) {
    if (mprotect(base_, extent_, protection) != 0) die("cannot protect device memory");
  }

  void account(int device, int sign, std::size_t size) {
    used_[device] = sign > 0 ? used_[device] + size : used_[device] - size;
    live("allocations") += sign;
    live("bytes") += sign * static_cast<int64_t>(size);
  }

  char* base_;
  std::size_t extent_ = 0;
  int openings_ = 0;
  uint64_t limit_ = 0;
  std::map<char*, Allocation, std::less<>> allocations_;
  std::map<int, uint64_t> used_;
};

Arena& arena() { return immortal<Arena>(); }

/// Whether one side of a copy is device memory, which must be in bounds.
bool on_device(const void* pointer, std::size_t size) {
  require(pointer != nullptr);
  require(!arena().contains(pointer) || arena().owner(pointer, size) >= 0);
  return arena().contains(pointer);
}

void submit_copy(void* to, const void* from, std::size_t size, int kind, void* stream) {
  if (size == 0) return;
  const bool to_device = on_device(to, size);
  const bool from_device = on_device(from, size);
  require(kind == kInferred ||
          kind == (to_device ? kHostToDevice : 0) + (from_device ? kDeviceToHost : 0));
  if (from_device || is_captured(stream))
    return submit(stream, [=] { std::memmove(to, from, size); });
  // Pageable memory is staged before the call returns.
  submit(stream, [to, staged = std::string(static_cast<const char*>(from), size)] {
    std::memcpy(to, staged.data(), staged.size());
  });
}

void submit_fill(void* to, int value, std::size_t size, void* stream) {
  if (size == 0) return;
  require(on_device(to, size));
  submit(stream, [=] { std::memset(to, value, size); });
}

struct PointerAttributes {
  int type;
  int device;
  const void* device_pointer;
  const void* host_pointer;
  int managed;
  unsigned flags;
};

}  // namespace

DeviceAccess::DeviceAccess() { arena().open(); }
DeviceAccess::~DeviceAccess() { arena().close(); }

}  // namespace standin_hip

using namespace standin_hip;

int hipMalloc(void** pointer, std::size_t size) {
  return call(__func__, [&] {
    const int device = current_device();
    forbid_during_capture();
    require(size <= arena().free_bytes(device), kOutOfMemory);
    *pointer = size == 0 ? nullptr : arena().allocate(size, device);
  });
}

// Like device memory, but without its limit.
int hipHostMalloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  return call(__func__, [&] {
    const int device = current_device();
    forbid_during_capture();
    *pointer = arena().allocate(size, device);
  });
}

int hipHostFree(void* pointer) { return hipFree(pointer); }

int hipFree(void* pointer) {
  return call(__func__, [&] {
    current_device();
    forbid_during_capture();
    if (pointer == nullptr) return;
    require(arena().starts_allocation(static_cast<char*>(pointer)));
    finish_device(arena().owner(pointer, 1));
    arena().release(static_cast<char*>(pointer));
  });
}

int hipMemGetInfo(std::size_t* free, std::size_t* total) {
  return call(__func__, [&] {
    *free = arena().free_bytes(current_device());
    *total = gpu_at(current_device()).memory_bytes;
  });
}

int hipMemcpy(void* to, const void* from, std::size_t size, int kind) {
  return call(__func__, [&] {
    forbid_during_capture();
    submit_copy(to, from, size, kind, nullptr);
    finish_stream(nullptr);
  });
}

int hipMemcpyAsync(void* to, const void* from, std::size_t size, int kind, void* stream) {
  return call(__func__, [&] { submit_copy(to, from, size, kind, stream); });
}

int hipMemset(void* to, int value, std::size_t size) {
  return call(__func__, [&] {
    forbid_during_any_capture();
    submit_fill(to, value, size, nullptr);  // On device memory it does not wait.
  });
}

int hipMemsetAsync(void* to, int value, std::size_t size, void* stream) {
  return call(__func__, [&] { submit_fill(to, value, size, stream); });
}

int hipPointerGetAttributes(void* attributes, const void* pointer) {
  return call(__func__, [&] {
    current_device();
    const int device = arena().owner(pointer, 1);
    const bool old = major_version() == 5;
    require(pointer != nullptr && (device >= 0 || !old));
    const PointerAttributes known = {
        .type = old ? 1 : 2, .device = device, .device_pointer = pointer};
    const PointerAttributes unregistered = {.type = 0, .device = -2};
    std::memcpy(attributes, device >= 0 ? &known : &unregistered, sizeof known);
  });
}

bool standin_hip_is_device_range(const void* pointer, std::size_t size) {
  const Lock lock;
  return size == 0 || (!gpus().empty() && arena().owner(pointer, size) == current_device());
}

void standin_hip_limit_memory(uint64_t bytes) {
  const Lock lock;
  arena().limit(bytes);
}
