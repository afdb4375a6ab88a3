#include "loader/dynamic_section.hpp"

#include <algorithm>

namespace rocd::impl {
namespace {

constexpr uint64_t kMaxDynamicEntries = 4096;
constexpr uint64_t kMaxNameBytes = 4096;
constexpr uint64_t kMaxRunPathBytes = 1 << 20;

const Elf64_Phdr* find_segment(std::span<const Elf64_Phdr> segments, uint32_t type) {
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found == segments.end() ? nullptr : &*found;
}

/// Reads one string without the table around it, which can run to many megabytes.
std::string read_string(const DynamicSection& dynamic, const ReadBytes& image, uint64_t offset,
                        uint64_t limit) {
  const uint64_t available =
      std::min(limit, dynamic.string_bytes - std::min(offset, dynamic.string_bytes));
  for (uint64_t size = 256;; size *= 16) {
    std::string bytes = image(dynamic.strings + offset, std::min(size, available));
    if (const std::size_t end = bytes.find('\0'); end != std::string::npos) {
      bytes.resize(end);
      return bytes;
    }
    if (size >= available) {
      throw_declined("damaged_file", "a name in its dynamic section has no end within {} bytes",
                     available);
    }
  }
}

}  // namespace

DynamicSection read_dynamic_section(std::span<const Elf64_Phdr> segments, const ReadBytes& image) {
  const Elf64_Phdr* segment = find_segment(segments, PT_DYNAMIC);
  if (segment == nullptr) return {};
  const uint64_t count = segment->p_filesz / sizeof(Elf64_Dyn);
  require_at_most(count, kMaxDynamicEntries, "dynamic entries");
  auto entries = read_array<Elf64_Dyn>(image, segment->p_vaddr, count);
  entries.erase(std::ranges::find(entries, DT_NULL, &Elf64_Dyn::d_tag), entries.end());

  const auto value_of = [&](int64_t tag) -> uint64_t {
    const auto found = std::ranges::find(entries, tag, &Elf64_Dyn::d_tag);
    return found == entries.end() ? 0 : found->d_un.d_val;
  };
  DynamicSection dynamic{.flags_1 = value_of(DT_FLAGS_1),
                         .strings = value_of(DT_STRTAB),
                         .string_bytes = value_of(DT_STRSZ),
                         .symbols = value_of(DT_SYMTAB),
                         .gnu_hash = value_of(DT_GNU_HASH),
                         .sysv_hash = value_of(DT_HASH),
                         .symbol_versions = value_of(DT_VERSYM),
                         .versions_defined = value_of(DT_VERDEF),
                         .versions_needed = value_of(DT_VERNEED)};
  const auto string_of = [&](int64_t tag, uint64_t limit) {
    return value_of(tag) == 0 ? "" : read_string(dynamic, image, value_of(tag), limit);
  };
  dynamic.soname = string_of(DT_SONAME, kMaxNameBytes);
  dynamic.runpath = string_of(DT_RUNPATH, kMaxRunPathBytes);
  if (value_of(DT_RUNPATH) == 0) dynamic.rpath = string_of(DT_RPATH, kMaxRunPathBytes);
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag != DT_NEEDED) continue;
    dynamic.needed.push_back(read_string(dynamic, image, entry.d_un.d_val, kMaxNameBytes));
  }
  return dynamic;
}

const Elf64_Phdr& segment_holding(std::span<const Elf64_Phdr> segments, uint64_t address,
                                  uint64_t size) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 && address >= segment.p_vaddr &&
        lies_within(address - segment.p_vaddr, size, segment.p_filesz)) {
      return segment;
    }
  }
  throw_declined("damaged_file", "it refers to {} bytes at address {:#x}, outside its segments",
                 size, address);
}

bool wants_executable_stack(std::span<const Elf64_Phdr> segments) {
  const Elf64_Phdr* stack = find_segment(segments, PT_GNU_STACK);
#ifdef __x86_64__
  if (stack == nullptr) return true;
#endif
  return stack != nullptr && (stack->p_flags & PF_X) != 0;
}

}  // namespace rocd::impl
