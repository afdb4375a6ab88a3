#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <vector>

#include "cli/commands.hpp"

namespace rocd::cli {

void hand_over_to_fetch(int argc, char** argv, std::size_t words_after_it) {
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("rocm-dispatch-fetch");
  std::vector<char*> words(argv, argv + argc);
  words.erase(words.end() - 1 - static_cast<std::ptrdiff_t>(words_after_it));
  words.front() = program.data();
  words.push_back(nullptr);
  execv(program.c_str(), words.data());
  const std::string cause = std::generic_category().message(errno);
  throw Failure(Exit::failed, text("cannot run {}: {}. It is built only where libcurl, libarchive "
                                   "and OpenSSL are found",
                                   program, cause));
}

}  // namespace rocd::cli
