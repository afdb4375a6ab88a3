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

#include "loader/process.hpp"

namespace rocd::impl {
namespace {

/// Where a loaded object keeps the address of `name`.
std::vector<void**> slots_of(const link_map& object, const char* name) {
  const auto value = [&](int64_t tag) -> uint64_t {
    const Elf64_Dyn* entry = object.l_ld;
    while (entry->d_tag != tag && entry->d_tag != DT_NULL) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  };
  // The dynamic linker has relocated the addresses, unless the section is read-only.
  const auto table = [&](int64_t tag) {
    const uint64_t address = value(tag);
    return address < object.l_addr ? object.l_addr + address : address;
  };
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(table(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(table(DT_STRTAB));
  std::vector<void**> slots;
  for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const auto* entries = reinterpret_cast<const Elf64_Rela*>(table(start));
    for (const Elf64_Rela& entry : std::span(entries, value(size) / sizeof(Elf64_Rela))) {
      if (std::strcmp(names + symbols[ELF64_R_SYM(entry.r_info)].st_name, name) != 0) continue;
      slots.push_back(reinterpret_cast<void**>(object.l_addr + entry.r_offset));
    }
  }
  return slots;
}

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
    throw_declined("load_failed", "its table of imports cannot be written: {}", error_text(errno));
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
  for (void** slot : slots_of(*static_cast<link_map*>(object), name)) {
    if (*slot != replacement) overwrite(slot, replacement);
  }
}

}  // namespace rocd::impl
