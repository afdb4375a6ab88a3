// Finds the file for a DT_NEEDED name that nothing loaded answers to.
#pragma once

#include "loader/file_cache.hpp"
#include "loader/member.hpp"
#include "loader/search_path.hpp"

namespace rocd::impl {

/// What a plan is made against.
struct Surroundings {
  const SearchPath& search;
  const Process& process;
  FileCache& files;
};

class DependencySearch {
 public:
  /// `hip_path` is that of the runtime that the process has or is to get, if there is one.
  DependencySearch(const Surroundings& surroundings, std::string hip_path)
      : surroundings_(surroundings), hip_path_(std::move(hip_path)) {}

  /// `near_miss` is set to why a file of that name was passed over, if one was.
  std::optional<FoundFile> find(const Member& member, const std::string& name,
                                std::string& near_miss) const;

  /// Whether the dynamic linker, left to itself, takes `file` when `member` asks for `name`.
  [[nodiscard]] bool linker_finds(const Member& member, const std::string& name,
                                  const FoundFile& file) const;

 private:
  /// Directories, and among them the files that ROCM_DISPATCH_LIB_PATH names.
  [[nodiscard]] std::vector<std::string> places_for(const Member& member,
                                                    const std::string& name) const;

  /// A wheel's run path may name /opt/rocm, whose libraries are of another release than a HIP
  /// runtime from elsewhere. So those entries wait for the runtime's own.
  struct RunPath {
    std::vector<std::string> own, system_wide;
  };

  /// Adds an RPATH or RUNPATH, kept from leading `name` out of a sysroot or a hermetic search.
  void extend(RunPath& run_path, const Member& member, const std::string& list,
              const std::string& name) const;

  /// The files in `place` that might answer to `name`.
  [[nodiscard]] std::vector<std::string> paths_in(const std::string& place,
                                                  const std::string& name) const;

  Surroundings surroundings_;
  std::string hip_path_;
};

}  // namespace rocd::impl
