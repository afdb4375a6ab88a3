#include "fuzz.hpp"

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "support/text.hpp"

namespace rocd::fuzz {
namespace {

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directories(path); }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / impl::text("rocd-fuzz-{}", getpid());
};

}  // namespace

void require(bool property, std::source_location where) {
  if (property) return;
  std::fprintf(stderr, "%s:%u: the property does not hold\n", where.file_name(), where.line());
  std::abort();
}

bool is_printable(std::string_view value) { return impl::printable(value) == value; }

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view piece = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(piece.size() + 1, rest.size()));
  return piece;
}

const std::filesystem::path& scratch_folder() {
  static const ScratchFolder folder;
  return folder.path;
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  // Truncating a file makes some file systems flush it.
  std::filesystem::remove(path);
  std::FILE* file = std::fopen(path.c_str(), "wb");
  require(file != nullptr);
  require(content.empty() || std::fwrite(content.data(), content.size(), 1, file) == 1);
  require(std::fclose(file) == 0);
}

}  // namespace rocd::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, std::size_t size) {
  rocd::fuzz::test_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
