// Resolves a library's DT_NEEDED entries, and theirs, to files. Nothing is loaded.
#pragma once

#include <deque>

#include "loader/file_cache.hpp"
#include "loader/process.hpp"

namespace rocd::impl {

/// What a plan is made against.
struct Surroundings {
  const SearchPath& search;
  const Process& process;
  FileCache& files;
};

/// One library among those that loading a file involves.
struct Member {
  FoundFile file;                        ///< Readable, unless `loaded` is set.
  const LoadedObject* loaded = nullptr;  ///< Set if the process has it already.
  const Member* needed_by = nullptr;     ///< The first to ask for it.
  bool is_companion = false;             ///< Opened by HIP at run time, not named by DT_NEEDED.
  std::vector<std::pair<std::string, const Member*>> dependencies;  ///< By DT_NEEDED name.

  [[nodiscard]] const DynamicSection& dynamic() const;
  /// Throws Declined, naming the file.
  [[nodiscard]] const SymbolTable& symbols() const;
  [[nodiscard]] bool is_hip() const;
  /// "libmagma.so -> libhipblas.so.2", down to this one.
  [[nodiscard]] std::string chain() const;
};

/// Why dlopen could not take this file whatever else were there; nothing if it could.
std::optional<Reason> unloadable(const FoundFile& file);

struct MissingDependency {
  const Member* needed_by;
  std::string name;
  std::string near_miss;  ///< Why a file of that name was passed over, if one was.
};

class Closure {
 public:
  /// `hip` is the runtime that the process is to get, if it has none yet. Its own dependencies are
  /// resolved first, so that `root` cannot put others in their place. Throws Declined.
  Closure(const Surroundings& surroundings, const FoundFile& root, const FoundFile* hip,
          bool with_companions);
  Closure(const Closure&) = delete;
  Closure& operator=(const Closure&) = delete;

  [[nodiscard]] const Member& root() const { return *root_; }
  [[nodiscard]] const std::vector<const Member*>& leaves_first() const { return order_; }
  [[nodiscard]] const std::vector<MissingDependency>& missing() const { return missing_; }

  /// Whether it holds a HIP runtime, or looks for one in vain.
  [[nodiscard]] bool involves_hip() const;

 private:
  const Member* add_tree(const FoundFile& file);
  Member* add_file(const FoundFile& file, const Member* needed_by);
  Member* add_loaded(const LoadedObject& object, const Member* needed_by);
  void add_dependencies(Member& member);
  void add_companions(Member& hip);
  const Member* resolve(const Member& member, const std::string& name, std::string& near_miss);

  Surroundings surroundings_;
  std::string hip_path_;
  bool with_companions_;
  std::deque<Member> members_;
  std::size_t resolved_ = 0;
  const Member* root_ = nullptr;
  std::vector<const Member*> order_;
  std::vector<MissingDependency> missing_;
};

}  // namespace rocd::impl
