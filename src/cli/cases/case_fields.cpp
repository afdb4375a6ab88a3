#include "cli/cases/case_fields.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <optional>
#include <type_traits>

#include "cli/failure.hpp"

namespace rocd::cli {
namespace {

template <class T>
std::optional<T> parse_number(std::string_view spelling) {
  spelling = impl::trim(spelling);
  const char* first = std::to_address(spelling.begin());
  const char* last = std::to_address(spelling.end());
  T number{};
  const auto [end, error] = std::from_chars(first, last, number);
  if (error != std::errc{} || end != last || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::string names_in(const auto& fields) {
  constexpr std::size_t kMostListed = 16;
  std::vector<std::string> names;
  for (const auto& field : fields) {
    if (names.size() == kMostListed) return join(names) + ", ...";
    names.push_back(quote(field.first));
  }
  return names.empty() ? "none" : join(names);
}

void reject_unknown(const char* kind, const auto& fields, const std::set<std::string>& known) {
  for (const auto& field : fields) {
    if (known.contains(field.first)) continue;
    reject("unknown {} {}; this case takes {}", kind, quote(field.first),
           join({known.begin(), known.end()}));
  }
}

}  // namespace

const StoredTensor* CaseFields::optional_tensor(const std::string& name) {
  known_tensors_.insert(name);
  const auto found = contents_.tensors.find(name);
  return found == contents_.tensors.end() ? nullptr : &found->second;
}

const StoredTensor& CaseFields::tensor(const std::string& name, std::size_t min_rank,
                                       std::size_t max_rank) {
  const StoredTensor* found = optional_tensor(name);
  if (found == nullptr) {
    reject("tensor '{}' is missing; the file has {}", name, names_in(contents_.tensors));
  }
  const std::size_t rank = found->shape.size();
  if (rank < min_rank || rank > max_rank) {
    reject("tensor '{}' has shape {} of rank {}, expected rank {}", name, shape_text(found->shape),
           rank,
           min_rank == max_rank ? text("{}", min_rank) : text("{} to {}", min_rank, max_rank));
  }
  return *found;
}

bool CaseFields::has(const std::string& key) {
  known_keys_.insert(key);
  return contents_.metadata.contains(key);
}

const std::string& CaseFields::value(const std::string& key) {
  if (!has(key)) {
    reject("metadata '{}' is missing; the file has {}", key, names_in(contents_.metadata));
  }
  return contents_.metadata.at(key);
}

template <class T>
T CaseFields::number(const std::string& key) {
  if (const auto number = parse_number<T>(value(key))) return *number;
  reject("metadata '{}' is {}, expected a {}-bit {}", key, quote(value(key)), 8 * sizeof(T),
         std::is_integral_v<T> ? "integer" : "finite number such as 0.5 or 1e-3");
}

template int64_t CaseFields::number(const std::string&);
template float CaseFields::number(const std::string&);
template double CaseFields::number(const std::string&);

int64_t CaseFields::positive(const std::string& key) {
  const auto integer = number<int64_t>(key);
  if (integer < 1) reject("metadata '{}' is {}, expected at least 1", key, integer);
  return integer;
}

Shape CaseFields::matrix_shape(const std::string& key) {
  std::string_view list = impl::trim(value(key));
  if ((list.starts_with('(') && list.ends_with(')')) ||
      (list.starts_with('[') && list.ends_with(']'))) {
    list = list.substr(1, list.size() - 2);
  }
  Shape shape;
  for (const std::string& size : impl::split(list, ',')) {
    shape.push_back(parse_number<int64_t>(size).value_or(-1));
  }
  if (shape.size() != 2 || std::ranges::min(shape) < 0) {
    reject("metadata '{}' is {}, expected two sizes, N,K", key, quote(value(key)));
  }
  return shape;
}

bool CaseFields::flag(const std::string& key) {
  return has(key) && choice<bool>(key, {{"true", true}, {"false", false}});
}

std::size_t CaseFields::index_among(const std::string& key, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, impl::lower_case(impl::trim(value(key))));
  if (found == names.end()) {
    reject("metadata '{}' is {}, expected one of {}", key, quote(value(key)), join(names));
  }
  return found - names.begin();
}

void CaseFields::reject_unread() {
  // Frameworks' writers sign a file this way.
  const std::set<std::string> frameworks = {"flax", "mlx", "np", "pt", "tf"};
  const auto format = contents_.metadata.find("format");
  if (format != contents_.metadata.end() && frameworks.contains(format->second)) {
    contents_.metadata.erase(format);
  }
  reject_unknown("tensor", contents_.tensors, known_tensors_);
  reject_unknown("metadata", contents_.metadata, known_keys_);
}

}  // namespace rocd::cli
