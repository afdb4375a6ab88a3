// Finds libraries, judges whether they can be loaded, and loads them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loader/elf_file.hpp"
#include "platform/hip.hpp"
#include "support/log.hpp"
#include "support/reason.hpp"
#include "support/settings.hpp"
#include "support/version.hpp"

namespace rocd::impl {

/// One real file on the search path.
struct FoundFile {
  std::string path;          ///< Absolute. Links are kept, since kernel data lies beside this name.
  std::string origin;        ///< What led here: "ROCM_DISPATCH_LIB_PATH", "/opt/rocm*", ...
  int location = 0;          ///< Its directory's place in the search order.
  bool is_override = false;  ///< Named, or in a directory named, by ROCM_DISPATCH_LIB_PATH.
  bool is_hosts = false;     ///< The host program has loaded it.
  std::shared_ptr<const ElfFile> elf;  ///< Null for a folder, and if `unreadable` is set.
  std::optional<Reason> unreadable;
};

/// What a provider looks for. Names are only a hint: a file that ROCM_DISPATCH_LIB_PATH names
/// directly is also offered to `has_contents`, whatever it is called.
struct Wanted {
  std::function<bool(std::string_view file_name)> has_name;
  std::function<bool(const ElfFile&)> has_contents;
  bool is_data = false;  ///< Nothing is inspected, and folders count too.
};

/// What loading a file would involve.
struct LoadPlan {
  std::vector<FoundFile> files;  ///< Its dependencies, leaves first, then the file itself.
  std::optional<Reason> rejection;
  std::vector<Reason> notes;  ///< What would stop it on another machine, but not on this one.
};

/// The process's one HIP runtime.
struct HipChoice {
  std::optional<FoundFile> file;  ///< The one already loaded, else the first that would work.
  std::optional<Reason> problem;  ///< Set if there is none, or if the host has loaded two.
  bool already_loaded = false;
  std::optional<Version> version;  ///< As far as files tell: perhaps only the major.
  std::string rocm_version;  ///< From the prefix's .info/version, which may differ from HIP's.
  std::vector<std::pair<std::string, Reason>> rejected;  ///< The other runtimes, by path.
};

/// Thread-safe. Only `load`, `hip` and `load_smi` load anything.
class Loader {
 public:
  Loader(const Settings& settings, const Log& log);
  ~Loader();

  [[nodiscard]] const Log& log() const;

  /// In search order. The directory of the built-in kernels is always searched.
  std::vector<FoundFile> find(const Wanted& wanted);

  /// The file at an absolute path, on the search path or not.
  FoundFile inspect(const std::string& path);

  /// Resolves the dependencies against the process as it is now. Rejects a file built for another
  /// machine, one with a missing dependency or symbol, one that would bring a second HIP runtime,
  /// and one that would interfere with a copy that is already loaded. The plan also lists the
  /// dependencies that are loaded already, the C and C++ runtimes among them.
  LoadPlan plan(const FoundFile& file);

  /// Plans again and loads; the handle is never closed. Throws Declined.
  void* load(const FoundFile& file);

  HipChoice choose_hip();

  /// Loads the chosen runtime once per process. Throws ROCD_NO_DEVICE with the whole search.
  const Hip& hip();

  /// ROCm SMI's handle, or null.
  void* load_smi();

  /// Problems with the search path itself, such as an override that does not exist.
  std::vector<Reason> warnings();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Loads a plan's files in order, with no search and no checks, and returns the last one's handle.
/// A C or C++ runtime of which the process has its own is passed over. Throws Declined.
void* load_exactly(const std::vector<std::string>& paths);

/// dlsym as a typed pointer; null if absent.
void* find_symbol(void* library, const char* name);

/// Throws Declined if the symbol is absent.
void* require_symbol(void* library, const char* name);

template <class Function>
void bind_symbol(void* library, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(require_symbol(library, name.c_str()));
}

}  // namespace rocd::impl
