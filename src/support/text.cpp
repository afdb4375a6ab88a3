#include "support/text.hpp"

#include <cstdlib>
#include <system_error>

namespace rocd::impl {
namespace {

/// The length of the printable character that `rest` starts with, or 0.
std::size_t printable_length(std::string_view rest) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(rest[i]); };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7f ? 1 : 0;
  const std::size_t length = byte(0) >= 0xf0 ? 4 : byte(0) >= 0xe0 ? 3 : 2;
  if (byte(0) < 0xc2 || byte(0) > 0xf4 || rest.size() < length) return 0;
  char32_t point = byte(0) & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    point = point << 6 | (byte(i) & 0x3fU);
  }
  // Two-byte characters start past the C1 controls.
  constexpr char32_t kSmallest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= kSmallest[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string_view trim(std::string_view value) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = value.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return value.substr(first, value.find_last_not_of(kSpace) - first + 1);
}

std::string lower_case(std::string_view value) {
  std::string result(value);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::vector<std::string> split(std::string_view value, char separator) {
  std::vector<std::string> pieces;
  while (true) {
    const std::size_t end = value.find(separator);
    pieces.emplace_back(value.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    value.remove_prefix(end + 1);
  }
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (&piece != &pieces.front()) result += separator;
    result += piece;
  }
  return result;
}

std::string printable(std::string_view value) {
  std::string result;
  while (!value.empty()) {
    const std::size_t length = printable_length(value);
    if (length == 0) {
      result += text("\\x{:02x}", static_cast<unsigned>(static_cast<unsigned char>(value[0])));
    } else {
      result += value.substr(0, length);
    }
    value.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view value) {
  constexpr std::size_t kLongest = 200;
  return text("'{}{}'", printable(value.substr(0, kLongest)), value.size() > kLongest ? "..." : "");
}

std::string error_text(int error) { return std::generic_category().message(error); }

std::optional<std::string> environment_variable(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

}  // namespace rocd::impl
