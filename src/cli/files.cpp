#include "cli/files.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "cases/problem_text.hpp"
#include "cases/record.hpp"
#include "cli/output.hpp"
#include "support/writing.hpp"

namespace rocd::cli {
namespace {

[[noreturn]] void cannot(const char* verb, const std::string& path, int error, rocd_status status) {
  fail(status, "cannot {} {}: {}", verb, quote(path), impl::error_text(error));
}

}  // namespace

void require_readable(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) cannot("read", path, errno, ROCD_INVALID_ARGUMENT);
}

std::string read_call_file(const std::string& path) {
  constexpr uint64_t kMaxRecordBytes = 64 << 20;
  require_readable(path);
  // A device or a pipe might never end.
  if (!std::filesystem::is_regular_file(path)) {
    reject("cannot read {}: not a regular file", quote(path));
  }
  const uint64_t size = std::filesystem::file_size(path);
  std::ifstream file(path, std::ios::binary);
  std::string content;
  const auto read_to = [&](uint64_t end) {
    const std::size_t done = content.size();
    content.resize(std::min(end, size));
    file.read(content.data() + done, static_cast<std::streamsize>(content.size() - done));
    if (!file) cannot("read", path, EIO, ROCD_RUNTIME_ERROR);
  };
  read_to(sizeof(uint64_t) + impl::kMaxHeaderBytes);
  if (!impl::is_record_file(content)) {
    impl::check_safetensors(content, size);
  } else if (size > kMaxRecordBytes) {
    reject("{} has {} bytes of records, limit {}", quote(path), size, kMaxRecordBytes);
  }
  read_to(size);
  return content;
}

bool is_in_words(const std::string& argument) {
  return impl::is_problem_text(argument) && access(argument.c_str(), F_OK) != 0;
}

impl::Case read_call(const std::string& argument, rocd_device device, std::string& storage) {
  if (is_in_words(argument)) return {impl::read_problem_text(argument, device)};
  storage = read_call_file(argument);
  if (impl::is_record_file(storage)) {
    reject("the file holds recorded problems, which only tune takes");
  }
  return impl::read_case(storage, device);
}

void write_file(const std::string& path, std::string_view contents) {
  const int error = impl::save_file(path, contents);
  if (error == 0) return;
  const bool is_misnamed =
      error == ENOENT || error == EISDIR || error == ENOTDIR || error == EACCES;
  cannot("write", path, error, is_misnamed ? ROCD_INVALID_ARGUMENT : ROCD_RUNTIME_ERROR);
}

}  // namespace rocd::cli
