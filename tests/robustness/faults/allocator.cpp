#include "allocator.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <new>
#include <utility>

// The memory comes from the sanitizer's allocator, so that it can look for leaks.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
void* __interceptor_malloc(std::size_t size) noexcept;
void __interceptor_free(void* memory) noexcept;
void* __interceptor_calloc(std::size_t count, std::size_t size) noexcept;
void* __interceptor_realloc(void* memory, std::size_t size) noexcept;
void* __interceptor_memalign(std::size_t alignment, std::size_t size) noexcept;
}
// NOLINTEND(bugprone-reserved-identifier)

namespace rocd::test {
namespace {

constinit thread_local AllocationFilter current_filter = nullptr;
constinit std::atomic<int64_t> blocks = 0;

/// Otherwise counts the new block.
bool must_fail() {
  const AllocationFilter filter = std::exchange(current_filter, nullptr);
  const int previous = errno;
  const bool fail = filter != nullptr && filter();
  current_filter = filter;
  errno = fail ? ENOMEM : previous;
  if (!fail) ++blocks;
  return fail;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

/// dladdr would also search the symbol table, which takes far longer.
const char* file_holding(void* address) {
  dl_find_object found;
  return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map->l_name : "";
}

}  // namespace

AllocationFilter set_allocation_filter(AllocationFilter filter) {
  return std::exchange(current_filter, filter);
}

int64_t live_blocks() { return blocks; }

bool allocation_is_the_librarys() {
  static const char* const machine = std::getenv("ROCM_DISPATCH_SYSROOT");
  void* frames[128];
  const int count = backtrace(frames, std::size(frames));
  for (int i = 0; i < count; ++i) {
    const char* file = file_holding(frames[i]);
    if (std::strstr(file, machine) != nullptr) return false;
    if (std::strstr(file, "/librocm_dispatch") != nullptr) return true;
  }
  return false;
}

}  // namespace rocd::test

using rocd::test::must_fail;
using rocd::test::or_throw;

#pragma GCC visibility push(default)

void* malloc(std::size_t size) noexcept {
  return must_fail() ? nullptr : __interceptor_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  return must_fail() ? nullptr : __interceptor_calloc(count, size);
}

void* realloc(void* memory, std::size_t size) noexcept {
  if (must_fail()) return nullptr;
  if (memory != nullptr) --rocd::test::blocks;
  return __interceptor_realloc(memory, size);
}

void free(void* memory) noexcept {
  if (memory != nullptr) --rocd::test::blocks;
  __interceptor_free(memory);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return must_fail() ? nullptr : __interceptor_memalign(alignment, size);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}

// The sanitizer's own operators do not call malloc and free.
void* operator new(std::size_t size) { return or_throw(malloc(size)); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return malloc(size); }
void* operator new[](std::size_t size) { return or_throw(malloc(size)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return or_throw(aligned_alloc(static_cast<std::size_t>(alignment), size));
}
void operator delete(void* memory) noexcept { free(memory); }
void operator delete[](void* memory) noexcept { free(memory); }
void operator delete(void* memory, std::size_t) noexcept { free(memory); }
void operator delete[](void* memory, std::size_t) noexcept { free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { free(memory); }

#pragma GCC visibility pop
