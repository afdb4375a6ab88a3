// A made-up directory tree of tiny libraries, and a process of its own in which to load them.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "loader/loader.hpp"

namespace rocd::impl {

using Strings = std::vector<std::string>;

/// The bytes of a library from CMakeLists.txt.
std::string library_bytes(const std::string& name);

/// Paths that it takes and gives are relative to its root, unless they are for the loader.
class Tree {
 public:
  explicit Tree(std::string root);

  std::string operator/(const std::string& path) const { return root_ + "/" + path; }

  std::string write(const std::string& path, const std::string& bytes) const;
  std::string install(const std::string& library, const std::string& path) const;
  std::string install_lister(const std::string& path) const;
  std::string link(const std::string& path, const std::string& target) const;
  void set_variable(const char* name, const std::string& path) const;

  /// Replaces the previous one. The sysroot is this tree, unless `settings` says otherwise.
  Loader& new_loader(const Strings& lib_path = {});

  LoadPlan plan(const std::string& path) { return loader().plan(loader().inspect(*this / path)); }
  void* load(const std::string& path) { return loader().load(loader().inspect(*this / path)); }

  /// "code: message", or "accepted".
  std::string verdict(const std::string& path) { return describe(plan(path).rejection); }
  [[nodiscard]] std::string describe(const std::optional<Reason>& reason) const;

  /// Those of the files that are in this tree.
  [[nodiscard]] Strings paths(const std::vector<FoundFile>& files) const;
  [[nodiscard]] Strings loaded() const;
  [[nodiscard]] std::string without_root(std::string message) const;

  Settings settings;
  Strings warnings;  ///< From the log.

 private:
  Loader& loader() { return loader_ ? *loader_ : new_loader(); }

  std::string root_;
  Log log_{ROCD_LOG_WARN};
  std::unique_ptr<Loader> loader_;
};

/// Loads a file as the host program would.
void* host_loads(const std::string& path, int scope = 0);

int call(void* library, const char* function);

/// Runs `body` in a child, and fails if that fails or hangs.
void in_child(const std::function<void()>& body);

/// What is loaded stays loaded, so each test gets a child, an empty environment and a tree.
void run_isolated(void (*body)(Tree&));

#define ISOLATED_TEST(suite, name)                 \
  void suite##name(Tree& tree);                    \
  TEST(suite, name) { run_isolated(suite##name); } \
  void suite##name(Tree& tree)

}  // namespace rocd::impl
