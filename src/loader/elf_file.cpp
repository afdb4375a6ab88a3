#include "loader/elf_file.hpp"

#include <elf.h>

#include <algorithm>
#include <map>

#include "loader/elf_layout.hpp"
#include "loader/gpu_code_cache.hpp"
#include "loader/library_names.hpp"
#include "loader/locks.hpp"
#include "loader/offload_bundle.hpp"
#include "loader/symbol_table.hpp"
#include "platform/arch.hpp"
#include "platform/sysfs.hpp"

namespace rocd::impl {
namespace {

constexpr uint64_t kMaxSegments = 1024;
constexpr uint64_t kMaxSections = 1 << 16;
constexpr uint64_t kMaxTextBytes = 1 << 20;  // Of .comment, and of the section names.
constexpr uint64_t kMaxKeptConstantBytes = 4096;
constexpr uint64_t kFatBinaryWorthCaching = 1 << 20;

void require_present(const OpenFile& file, uint64_t offset, uint64_t size, const char* what) {
  if (size == 0 || lies_within(offset, size, file.status().size)) return;
  throw Declined({"truncated_file",
                  text("it is truncated: it has {} bytes, but {} takes {} from offset {}",
                       file.status().size, what, size, offset),
                  "Download or install it again"});
}

/// Tables are walked a few bytes at a time, so small reads go through a window.
ReadBytes windowed(const OpenFile& file) {
  return
      [&file, start = uint64_t{0}, window = std::string()](uint64_t offset, uint64_t size) mutable {
        constexpr uint64_t kWindowBytes = 4096;
        const uint64_t file_size = file.status().size;
        if (offset < start || !lies_within(offset - start, size, window.size())) {
          if (size > kWindowBytes || !lies_within(offset, size, file_size))
            return file.read(offset, size);
          window = file.read(offset, std::min(kWindowBytes, file_size - offset));
          start = offset;
        }
        return window.substr(offset - start, size);
      };
}

/// The count and the index of the names are in the first section when too large for the header.
struct SectionTable {
  uint64_t count = 0;
  uint64_t names = 0;
};

SectionTable section_table(const OpenFile& file, const Elf64_Ehdr& header) {
  if (header.e_shoff == 0) return {};
  SectionTable table{header.e_shnum, header.e_shstrndx};
  if (table.count == 0 || table.names == SHN_XINDEX) {
    const auto first = read_value<Elf64_Shdr>(windowed(file), header.e_shoff);
    if (table.count == 0) table.count = first.sh_size;
    if (table.names == SHN_XINDEX) table.names = first.sh_link;
  }
  require_at_most(table.count, kMaxSections, "sections");
  require_present(file, header.e_shoff, table.count * sizeof(Elf64_Shdr), "the section table");
  return table;
}

Elf64_Ehdr read_header(const OpenFile& file, const ReadBytes& read) {
  const std::string start = read(0, std::min<uint64_t>(file.status().size, EI_NIDENT));
  if (!start.starts_with(ELFMAG)) {
    throw_declined("not_elf", "it is not an ELF file: {}",
                   start.empty() ? "it is empty" : text("it starts with \"{}\"", printable(start)));
  }
  require_present(file, 0, EI_NIDENT, "the ELF header");
  if (start[EI_CLASS] != ELFCLASS64 || start[EI_DATA] != ELFDATA2LSB) {
    throw_declined("wrong_elf_class", "it is a {} ELF file; this process is 64-bit little-endian",
                   start[EI_CLASS] == ELFCLASS32 ? "32-bit" : "big-endian or unknown kind of");
  }
  require_present(file, 0, sizeof(Elf64_Ehdr), "the ELF header");
  const auto header = read_value<Elf64_Ehdr>(read, 0);
  if (header.e_ident[EI_VERSION] != EV_CURRENT) {
    throw_declined("damaged_file", "its ELF version is {}, not 1", int{header.e_ident[EI_VERSION]});
  }
  if (header.e_phnum != 0 && header.e_phentsize != sizeof(Elf64_Phdr)) {
    throw_declined("damaged_file", "its segment table has entries of {} bytes, not {}",
                   header.e_phentsize, sizeof(Elf64_Phdr));
  }
  require_at_most(header.e_phnum, kMaxSegments, "segments");
  require_present(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr), "the segment table");
  section_table(file, header);  // It comes last in the file, so it shows any truncation.
  return header;
}

class Sections {
 public:
  Sections(const OpenFile& file, const Elf64_Ehdr& header) {
    const SectionTable table = section_table(file, header);
    if (table.names >= table.count) {
      throw_declined("damaged_file", "its section names are in section {} of {}", table.names,
                     table.count);
    }
    sections_ = read_array<Elf64_Shdr>(windowed(file), header.e_shoff, table.count);
    const Elf64_Shdr& names = sections_[table.names];
    if (names.sh_type != SHT_STRTAB || (names.sh_flags & SHF_COMPRESSED) != 0) {
      throw_declined("damaged_file", "its section names are not a plain string table");
    }
    require_at_most(names.sh_size, kMaxTextBytes, "bytes of section names");
    names_ = file.read(names.sh_offset, names.sh_size);
  }

  [[nodiscard]] std::optional<Elf64_Shdr> find(std::string_view name) const {
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_name >= names_.size()) throw_declined("damaged_file", "a section has no name");
      if (&names_[section.sh_name] == name) return section;
    }
    return std::nullopt;
  }

 private:
  std::vector<Elf64_Shdr> sections_;
  std::string names_;
};

ReadBytes image_of(const OpenFile& file, const std::vector<Elf64_Phdr>& segments) {
  return [&segments, read = windowed(file)](uint64_t address, uint64_t size) {
    const Elf64_Phdr& segment = segment_holding(segments, address, size);
    return read(segment.p_offset + (address - segment.p_vaddr), size);
  };
}

template <class Result, class Read>
Result unless_unreadable(const Result& fallback, const Read& read) {
  try {
    return read();
  } catch (const Declined&) {
    return fallback;
  }
}

ElfLayout read_layout(const std::string& path) {
  ElfLayout layout{.real_path = real_path(path)};
  if (!is_directory(path)) layout.fingerprint = fingerprint({layout.real_path});
  const OpenFile file(path);
  layout.status = file.status();
  const ReadBytes read = windowed(file);
  layout.header = read_header(file, read);
  layout.segments = read_array<Elf64_Phdr>(read, layout.header.e_phoff, layout.header.e_phnum);
  for (const Elf64_Phdr& segment : layout.segments) {
    // dlopen would map the missing pages, and die of SIGBUS on touching them.
    if (segment.p_type != PT_LOAD) continue;
    require_present(file, segment.p_offset, segment.p_filesz, "a segment");
  }
  const ReadBytes image = image_of(file, layout.segments);
  layout.dynamic = read_dynamic_section(layout.segments, image);
  layout.may_be_hip =
      unless_unreadable(true, [&] { return may_export(layout.dynamic, image, kHipMarker); });
  return layout;
}

/// Throws Declined unless the file is still the one that `layout` describes.
OpenFile reopen(const ElfLayout& layout) {
  OpenFile file(layout.real_path);
  if (file.status() != layout.status)
    throw_declined("file_changed", "it has changed since it was found");
  return file;
}

/// Its first `most` bytes; empty if there is no such section.
std::string read_section(const ElfLayout& layout, std::string_view name, uint64_t most) {
  const OpenFile file = reopen(layout);
  const auto section = Sections(file, layout.header).find(name);
  return section ? file.read(section->sh_offset, std::min(section->sh_size, most)) : "";
}

GpuCode code_object_target(const Elf64_Ehdr& header) {
  const std::string_view processor = processor_of_elf_machine(header.e_flags & 0xff);
  if (processor.empty()) return {.complete = false};
  // Two bits each from code object version 4: unsupported, any, off, on.
  const auto feature_at = [&](int shift) {
    constexpr unsigned char kVersion4Abi = 2;
    const unsigned setting = header.e_flags >> shift & 3;
    if (header.e_ident[EI_ABIVERSION] < kVersion4Abi || setting < 2) return TargetFeature::kAny;
    return setting == 2 ? TargetFeature::kOff : TargetFeature::kOn;
  };
  const TargetId target{
      .processor = std::string(processor), .sramecc = feature_at(10), .xnack = feature_at(8)};
  return {.targets = {target}};
}

GpuCode read_bundles(const OpenFile& file, const Elf64_Shdr& section, const ElfLayout& layout,
                     const std::string& home) {
  require_present(file, section.sh_offset, section.sh_size, ".hip_fatbin");
  const auto read = [&] {
    return bundled_gpu_code(
        [&](uint64_t at, uint64_t size) { return file.read(section.sh_offset + at, size); },
        section.sh_size);
  };
  if (section.sh_size < kFatBinaryWorthCaching) return read();
  const CacheFolder cache(home, kInspections, kMaxInspections);
  const uint64_t key = layout.fingerprint;
  if (auto known = parse_gpu_code(key, cache.read(key))) return *known;
  GpuCode code = read();
  // An incomplete list may be down to a read error that passes. If it cannot be saved, the next
  // process only takes longer.
  if (code.complete && fingerprint({layout.real_path}) == key) {
    static_cast<void>(cache.write(key, format_gpu_code(key, code)));
  }
  return code;
}

GpuCode read_fat_binaries(const ElfLayout& layout, const std::string& home) {
  const OpenFile file = reopen(layout);
  const Sections sections(file, layout.header);
  const auto section = sections.find(".hip_fatbin");
  GpuCode code;
  if (section && section->sh_type == SHT_NOBITS) {
    code.complete = false;
  } else if (section) {
    code = read_bundles(file, *section, layout, home);
  }
  // kpack keeps the code in archives outside the library.
  if (sections.find(".rocm_kpack_ref")) code.complete = false;
  return code;
}

}  // namespace

struct ElfFile::State {
  ElfLayout layout;
  std::string identity;
  std::string home;
  Lazy<SymbolTable> symbols;
  Lazy<std::vector<std::string>> comments;
  Lazy<GpuCode> gpu_code;
  std::map<std::string, std::string, std::less<>> constants;  ///< Guarded by lock_caches().
};

ElfFile::ElfFile(const std::string& path, const std::string& home)
    : state_(std::make_unique<State>()) {
  state_->layout = read_layout(path);
  state_->home = home;
  state_->identity = state_->layout.status.identity();
}

ElfFile::~ElfFile() = default;

const ElfLayout& ElfFile::layout() const { return state_->layout; }
const std::string& ElfFile::identity() const { return state_->identity; }
const std::string& ElfFile::soname() const { return layout().dynamic.soname; }
const std::vector<std::string>& ElfFile::needed() const { return layout().dynamic.needed; }

const SymbolTable& ElfFile::symbols() const {
  return state_->symbols.get([&] {
    const OpenFile file = reopen(layout());
    return SymbolTable(layout().dynamic, image_of(file, layout().segments));
  });
}

bool ElfFile::exports(std::string_view symbol) const {
  return unless_unreadable(false, [&] { return symbols().find(symbol).has_value(); });
}

std::vector<std::string> ElfFile::exports_containing(std::string_view part) const {
  return unless_unreadable(std::vector<std::string>(), [&] {
    std::vector<std::string> names;
    const SymbolTable& table = symbols();
    for (uint32_t i = 0; i < table.size(); ++i) {
      const Symbol symbol = table.at(i);
      if (symbol.is_export && symbol.name.find(part) != std::string_view::npos) {
        names.emplace_back(symbol.name);
      }
    }
    return names;
  });
}

std::optional<std::string> ElfFile::exported_bytes(std::string_view symbol, uint64_t most) const {
  try {
    const auto found = symbols().find(symbol);
    if (!found || found->size > most) return std::nullopt;
    // Manifests are asked for again for every device and library, so small constants are kept.
    if (file_status(layout().real_path) == layout().status) {
      const auto lock = lock_caches();
      const auto kept = state_->constants.find(symbol);
      if (kept != state_->constants.end()) return kept->second;
    }
    const OpenFile file = reopen(layout());
    std::string bytes = image_of(file, layout().segments)(found->address, found->size);
    if (bytes.size() <= kMaxKeptConstantBytes) {
      const auto lock = lock_caches();
      state_->constants.emplace(symbol, bytes);
    }
    return bytes;
  } catch (const Declined&) {
    return std::nullopt;
  }
}

bool ElfFile::has_string(std::string_view ending) const {
  constexpr uint64_t kMaxBytes = 64 << 20;
  return unless_unreadable(false, [&] {
    const std::string bytes = read_section(layout(), ".rodata", kMaxBytes);
    return bytes.find(std::string(ending) + '\0') != std::string::npos;
  });
}

std::vector<std::string> ElfFile::comments() const {
  const auto read = [&] {
    auto comments = split(read_section(layout(), ".comment", kMaxTextBytes), '\0');
    std::erase(comments, "");
    return comments;
  };
  return unless_unreadable(std::vector<std::string>(), [&] { return state_->comments.get(read); });
}

const GpuCode& ElfFile::gpu_code() const {
  return state_->gpu_code.get([&] {
    if (layout().header.e_machine == EM_AMDGPU) return code_object_target(layout().header);
    return unless_unreadable(GpuCode{.complete = false},
                             [&] { return read_fat_binaries(layout(), state_->home); });
  });
}

}  // namespace rocd::impl
