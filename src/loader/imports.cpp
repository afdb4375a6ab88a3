#include "loader/imports.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <span>
#include <system_error>

#include "loader/process.hpp"

namespace rocd::impl {
namespace {

/// The tables through which the dynamic linker has bound a loaded object.
class Bindings {
 public:
  explicit Bindings(const link_map& object) : object_(object) {}

  /// Where the object keeps the address of `name`.
  [[nodiscard]] std::vector<void**> slots_of(const char* name) const {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = table<char>(DT_STRTAB);
    std::vector<void**> slots;
    for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
      for (const Elf64_Rela& entry :
           std::span(table<Elf64_Rela>(start), value(size) / sizeof(Elf64_Rela))) {
        if (std::strcmp(names + symbols[ELF64_R_SYM(entry.r_info)].st_name, name) != 0) continue;
        slots.push_back(reinterpret_cast<void**>(object_.l_addr + entry.r_offset));
      }
    }
    return slots;
  }

 private:
  [[nodiscard]] uint64_t value(int64_t tag) const {
    const Elf64_Dyn* entry = object_.l_ld;
    while (entry->d_tag != tag && entry->d_tag != DT_NULL) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }

  template <class T>
  [[nodiscard]] const T* table(int64_t tag) const {
    // The dynamic linker has relocated the addresses, unless the section is read-only.
    const uint64_t address = value(tag);
    return reinterpret_cast<const T*>(address < object_.l_addr ? object_.l_addr + address
                                                               : address);
  }

  const link_map& object_;
};

/// The dynamic linker protects the whole pages of this segment once it has bound them.
bool is_read_only(const LoadedObject& object, uint64_t page, uint64_t page_size) {
  return std::ranges::any_of(object.segments, [&](const Elf64_Phdr& segment) {
    const uint64_t start = object.base + segment.p_vaddr;
    return segment.p_type == PT_GNU_RELRO && page + page_size > start &&
           page + page_size <= start + segment.p_memsz;
  });
}

void overwrite(void** slot, void* value) {
  const auto page_size = static_cast<uint64_t>(getpagesize());
  const uint64_t page = reinterpret_cast<uintptr_t>(slot) / page_size * page_size;
  const auto process = read_process();
  const bool protects = std::ranges::any_of(process->objects, [&](const LoadedObject& object) {
    return is_read_only(object, page, page_size);
  });
  if (protects && mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ | PROT_WRITE) != 0) {
    throw_declined("load_failed", "its table of imports cannot be written: {}",
                   std::generic_category().message(errno));
  }
  std::atomic_ref(*slot).store(value);
  if (protects) mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ);
}

}  // namespace

void redirect_import(const void* address, const char* name, void* replacement) {
  const auto lock = lock_loading();
  Dl_info info{};
  void* object = nullptr;
  if (dladdr1(address, &info, &object, RTLD_DL_LINKMAP) == 0) {
    throw_declined("load_failed", "no loaded library holds the address {}", address);
  }
  for (void** slot : Bindings(*static_cast<link_map*>(object)).slots_of(name)) {
    if (*slot != replacement) overwrite(slot, replacement);
  }
}

}  // namespace rocd::impl
