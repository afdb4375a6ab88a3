#include "ops/named_values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

template <class T>
std::optional<T> parse_number(std::string_view spelling) {
  spelling = trim(spelling);
  const char* first = std::to_address(spelling.begin());
  const char* last = std::to_address(spelling.end());
  T number{};
  const auto [end, error] = std::from_chars(first, last, number);
  if (error != std::errc{} || end != last || !std::isfinite(number)) return std::nullopt;
  return number;
}

}  // namespace

bool NamedValues::has(const std::string& key) {
  asked_.insert(key);
  return values.contains(key);
}

void NamedValues::derive(const std::string& key, std::string value) {
  if (!values.emplace(key, std::move(value)).second) {
    reject("{} {} follows from the rest; leave it out", noun_, quote(key));
  }
}

const std::string& NamedValues::operator[](const std::string& key) {
  if (has(key)) return values.at(key);
  constexpr std::size_t kMostListed = 16;
  std::vector<std::string> names;
  for (const auto& [name, value] : values) {
    names.push_back(names.size() < kMostListed ? quote(name) : "...");
    if (names.size() > kMostListed) break;
  }
  reject("{} '{}' is missing; there {}", noun_, key,
         names.empty() ? "are none" : (names.size() == 1 ? "is " : "are ") + join(names));
}

void NamedValues::expected(const std::string& key, const std::string& what) {
  reject("{} '{}' is {}, expected {}", noun_, key, quote((*this)[key]), what);
}

template <class T>
T NamedValues::number(const std::string& key) {
  if (const auto number = parse_number<T>((*this)[key])) return *number;
  expected(key, text("a {}-bit {}", 8 * sizeof(T),
                     std::is_integral_v<T> ? "integer" : "finite number such as 0.5 or 1e-3"));
}

template int64_t NamedValues::number(const std::string&);
template float NamedValues::number(const std::string&);
template double NamedValues::number(const std::string&);

int64_t NamedValues::size(const std::string& key, std::optional<int64_t> otherwise) {
  if (!has(key) && otherwise) return *otherwise;
  const auto integer = number<int64_t>(key);
  if (integer < 1) expected(key, "at least 1");
  return integer;
}

Shape NamedValues::matrix_shape(const std::string& key, bool may_have_experts) {
  std::string_view list = trim((*this)[key]);
  if ((list.starts_with('(') && list.ends_with(')')) ||
      (list.starts_with('[') && list.ends_with(']'))) {
    list = list.substr(1, list.size() - 2);
  }
  Shape shape;
  for (const std::string& piece : split(list, ',')) {
    shape.push_back(parse_number<int64_t>(piece).value_or(-1));
  }
  const bool has_experts = may_have_experts && shape.size() == 3 && shape[0] > 0;
  if ((shape.size() != 2 && !has_experts) || std::ranges::min(shape) < 0) {
    expected(key, may_have_experts ? "N,K or, with at least one expert, E,N,K" : "two sizes, N,K");
  }
  return shape;
}

std::size_t NamedValues::index_among(const std::string& key, std::span<const char* const> names) {
  const auto found = std::find(names.begin(), names.end(), lower_case(trim((*this)[key])));
  if (found == names.end()) expected(key, "one of " + join({names.begin(), names.end()}));
  return found - names.begin();
}

bool NamedValues::flag(const std::string& key, const char* yes, const char* no) {
  const char* const names[] = {yes, no};
  return has(key) && index_among(key, names) == 0;
}

void NamedValues::reject_unread() const {
  for (const auto& [key, value] : values) {
    if (asked_.contains(key)) continue;
    reject("unknown {} {}; this call takes {}", noun_, quote(key),
           join({asked_.begin(), asked_.end()}));
  }
}

}  // namespace rocd::impl
