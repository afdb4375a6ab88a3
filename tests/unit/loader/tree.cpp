#include "tree.hpp"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "loader/process.hpp"

namespace rocd::impl {

namespace fs = std::filesystem;

std::string library_bytes(const std::string& name) {
  std::ostringstream bytes;
  bytes << std::ifstream(LIBRARY_DIR "/" + name + ".so", std::ios::binary).rdbuf();
  EXPECT_FALSE(bytes.str().empty()) << "no library is called " << name;
  return bytes.str();
}

Tree::Tree(std::string root) : root_(std::move(root)) {
  settings.sysroot = root_;
  settings.home = *this / "home";
  log_.set_callback(
      [](void* tree, rocd_log_level, const char* line) {
        static_cast<Tree*>(tree)->warnings.push_back(static_cast<Tree*>(tree)->without_root(line));
      },
      this);
}

std::string Tree::write(const std::string& path, const std::string& bytes) const {
  fs::create_directories(parent_of(*this / path));
  std::ofstream(*this / path, std::ios::binary) << bytes;
  return *this / path;
}

std::string Tree::install(const std::string& library, const std::string& path) const {
  return write(path, library_bytes(library));
}

std::string Tree::install_lister(const std::string& path) const {
  fs::create_directories(parent_of(*this / path));
  fs::copy_file(LISTER, *this / path);
  return *this / path;
}

std::string Tree::link(const std::string& path, const std::string& target) const {
  fs::create_directories(parent_of(*this / path));
  fs::create_symlink(target, *this / path);
  return *this / path;
}

void Tree::set_variable(const char* name, const std::string& path) const {
  setenv(name, (*this / path).c_str(), 1);
}

Loader& Tree::new_loader(const Strings& lib_path) {
  settings.lib_path.clear();
  for (const std::string& entry : lib_path) settings.lib_path.push_back(*this / entry);
  loader_ = std::make_unique<Loader>(settings, log_);
  return *loader_;
}

std::string Tree::describe(const std::optional<Reason>& reason) const {
  return reason ? without_root(reason->code + ": " + reason->message) : "accepted";
}

Strings Tree::paths(const std::vector<FoundFile>& files) const {
  Strings paths;
  for (const FoundFile& file : files) {
    if (file.path.starts_with(root_)) paths.push_back(without_root(file.path));
  }
  return paths;
}

Strings Tree::loaded() const {
  std::vector<FoundFile> files;
  const auto process = read_process();
  for (const LoadedObject& object : process->objects) files.push_back({.path = object.path});
  return paths(files);
}

std::string Tree::without_root(std::string message) const {
  for (std::size_t at = 0; (at = message.find(root_ + "/")) != std::string::npos;) {
    message.erase(at, root_.size() + 1);
  }
  return message;
}

void* host_loads(const std::string& path, int scope) {
  void* library = dlopen(path.c_str(), RTLD_NOW | scope);
  EXPECT_NE(library, nullptr) << dlerror();
  return library;
}

int call(void* library, const char* function) {
  int (*pointer)() = nullptr;
  bind_symbol(library, function, pointer);
  return pointer();
}

void in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(240);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

void run_isolated(void (*body)(Tree&)) {
  std::string root = fs::canonical(fs::temp_directory_path()) / "rocd [loader] XXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  in_child([&] {
    clearenv();
    Tree tree(root);
    body(tree);
  });
  fs::remove_all(root);
}

}  // namespace rocd::impl
