#include "providers/aiter/images.hpp"

#include <elf.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "loader/bytes.hpp"
#include "loader/files.hpp"
#include "providers/aiter/archive.hpp"
#include "providers/aiter/known_files.hpp"
#include "support/error.hpp"

namespace rocd::impl::aiter {
namespace {

constexpr std::string_view kAotritonFolder = "aotriton.images";

/// A folder of AKS2 files in AOTriton 0.12. From 0.13 it is a ZIP file of them.
std::string archives_in(const std::string& folder, const std::string& processor) {
  return text("{}/amd-{}/flash/affine_kernels", folder, processor);
}

bool has_loose_files(const std::string& folder, const std::string& processor) {
  return std::ranges::any_of(kFolders, [&](const char* name) {
    return is_directory(text("{}/{}/{}", folder, processor, name));
  });
}

bool has_archives(const std::string& folder, const std::string& processor) {
  const std::string archives = archives_in(folder, processor);
  return file_status(archives + ".zip") || file_status(text("{}/{}.aks2", archives, kFolders[0]));
}

bool is_cut(std::string_view code) {
  Elf64_Ehdr header;
  if (code.size() < sizeof header) return true;
  std::memcpy(&header, code.data(), sizeof header);
  return code.starts_with(ELFMAG) &&
         !lies_within(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize, code.size());
}

class Reader {
 public:
  Reader(const std::string& folder, const std::string& processor, Chip chip)
      : folder_(folder), processor_(processor), chip_(chip), list_path_(folder + "/trusted.sfv") {}

  Images read() {
    if (file_status(list_path_)) attempt(list_path_, [&] { read_list(); });
    if (has_loose_files(folder_, processor_)) {
      read_loose_files();
    } else {
      read_archives();
    }
    return std::move(images_);
  }

 private:
  template <class Work>
  void attempt(const std::string& subject, const Work& work) {
    try {
      work();
    } catch (const Declined& declined) {
      Reason& fault = images_.faults.emplace_back(declined.reason());
      fault.message = text("{} is not used, because {}", file_name_of(subject), fault.message);
    }
  }

  std::string contents_of(const std::string& path) {
    images_.sources.push_back(path);
    const OpenFile file(path);
    if (file.status().size <= kMostBytes) return file.read(0, file.status().size);
    throw Declined({"limit_exceeded",
                    text("it has {} bytes, limit {}", file.status().size, kMostBytes),
                    "Install it again"});
  }

  /// Each line is a path and its CRC-32, or a comment.
  void read_list() {
    list_ = split(contents_of(list_path_), '\n');
    for (const std::string& whole : list_) {
      const std::string_view line = trim(whole);
      if (line.empty() || line.starts_with(';')) continue;
      const std::size_t space = line.rfind(' ');
      const std::string_view digits = line.substr(space + 1);
      uint32_t crc = 0;
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), crc, 16);
      if (space == std::string_view::npos || error != std::errc() || end != digits.end()) {
        vouched_.clear();
        throw Declined({"damaged_file", text("its line {} is not a path and a CRC-32", quote(line)),
                        "Correct or remove that line"});
      }
      vouched_.push_back({crc, trim(line.substr(0, space))});
    }
  }

  void admit(std::size_t kernel, std::string_view code) {
    const std::string path = text("{}/{}", processor_, kKernels[kernel].path(chip_));
    const auto crc = crc32_z(0, reinterpret_cast<const Bytef*>(code.data()), code.size());
    const auto is_it = [&](const KnownFile& file) { return file.crc == crc && file.path == path; };
    const std::string reinstall = text("Install AITER {}", kNewestRelease);
    if (is_cut(code)) throw Declined({"truncated_file", "it is cut short", reinstall});
    if (std::ranges::any_of(known_files(), is_it)) {
      images_.code[kernel] = code;
      return;
    }
    if (std::ranges::any_of(vouched_, is_it)) {
      images_.code[kernel] = code;
      images_.vouching_list = list_path_;
      return;
    }
    for (const auto files : {known_files(), std::span<const KnownFile>(vouched_)}) {
      const auto other = std::ranges::find(files, crc, &KnownFile::crc);
      if (other == files.end()) continue;
      throw Declined(
          {"damaged_file", text("it is a copy of {}", printable(other->path)), reinstall});
    }
    throw Declined(
        {"unknown_version",
         text("it differs from that of AITER {} (its CRC-32 is {:08X})", kNewestRelease, crc),
         reinstall});
  }

  void read_loose_files() {
    for (std::size_t i = 0; i < kKernels.size(); ++i) {
      const std::string path = text("{}/{}/{}", folder_, processor_, kKernels[i].path(chip_));
      if (!kKernels[i].runs_on(chip_) || !file_status(path)) continue;
      attempt(path, [&] { admit(i, contents_of(path)); });
    }
  }

  void read_aks2(std::string_view aks2) {
    std::string unpacked;
    const Members members = aks2_members(aks2, unpacked);
    for (std::size_t i = 0; i < kKernels.size(); ++i) {
      const auto member = members.find(kKernels[i].path(chip_));
      if (!kKernels[i].runs_on(chip_) || member == members.end()) continue;
      attempt(member->first, [&] { admit(i, member->second); });
    }
  }

  void read_archives() {
    const std::string archives = archives_in(folder_, processor_);
    if (const std::string path = archives + ".zip"; file_status(path)) {
      return attempt(path, [&] {
        const std::string zip = contents_of(path);
        const Members members = zip_members(zip);
        for (const char* name : kFolders) {
          if (const auto member = members.find(name); member != members.end()) {
            attempt(text("{}'s {}", path, name), [&] { read_aks2(member->second); });
          }
        }
      });
    }
    for (const char* name : kFolders) {
      const std::string path = text("{}/{}.aks2", archives, name);
      if (file_status(path)) attempt(path, [&] { read_aks2(contents_of(path)); });
    }
  }

  const std::string& folder_;
  const std::string& processor_;
  Chip chip_;
  std::string list_path_;
  std::vector<std::string> list_;
  std::vector<KnownFile> vouched_;  ///< Views of list_.
  Images images_;
};

}  // namespace

std::vector<FoundFile> find_folders(Loader& loader, const std::string& processor) {
  const std::string family = "amd-" + processor;
  const auto is_a_sign = [&](std::string_view name) {
    return name == "hsa" || name == kAotritonFolder || name == processor || name == family ||
           name.starts_with("libaotriton");
  };
  std::vector<FoundFile> folders;
  for (FoundFile& found : loader.find({.has_name = is_a_sign, .is_data = true})) {
    const std::string name = file_name_of(found.path), parent = parent_of(found.path);
    if (name == processor || name == family) found.path = parent;
    if (name.starts_with("libaotriton")) found.path = text("{}/{}", parent, kAotritonFolder);
    if (name == kAotritonFolder || name.starts_with("libaotriton")) {
      found.is_override = found.is_hosts = false;  // It is AOTriton that was asked for.
    }
    const auto is_same = [&](const FoundFile& other) { return same_file(other.path, found.path); };
    if (std::ranges::any_of(folders, is_same)) continue;
    if (has_loose_files(found.path, processor) || has_archives(found.path, processor)) {
      folders.push_back(std::move(found));
    }
  }
  return folders;
}

Images read_images(const std::string& folder, const std::string& processor, Chip chip) {
  return Reader(folder, processor, chip).read();
}

}  // namespace rocd::impl::aiter
