#include "cases/problem_text.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

std::vector<std::string> words_in(std::string_view words) {
  std::string spaced(words);
  std::ranges::replace_if(spaced, [](char c) { return c == ',' || c == '\t' || c == '\n'; }, ' ');
  std::vector<std::string> found = split(spaced, ' ');
  std::erase(found, "");
  return found;
}

}  // namespace

bool is_problem_text(std::string_view words) {
  const std::vector<std::string> found = words_in(words);
  return found.size() > 1 &&
         (words.find('=') != words.npos ||
          std::ranges::any_of(kOps, [&](rocd_op op) { return found[0] == op_name(op); }));
}

CallSpec read_problem_text(std::string_view words, rocd_device device) {
  const std::vector<std::string> found = words_in(words);
  NamedValues heading("word", {{"operation", found.at(0)}});
  const rocd_op op = op_named(heading, "operation");
  const DataType& type = type_named(lower_case(found.at(1)), "the problem");
  NamedValues given;
  for (const std::string& word : std::span(found).subspan(2)) {
    const std::size_t equals = word.find('=');
    const std::string key = word.substr(0, equals);
    if (!given.values.emplace(key, equals == word.npos ? "true" : word.substr(equals + 1)).second) {
      reject("option {} is given twice", quote(key));
    }
  }
  CallSpec call(op, device, std::move(given));
  operation_of(op).add_inputs(call, type);
  call.read_options(/*as_in_cases=*/false);
  operation_of(op).add_outputs(call);
  call.options.reject_unread();
  return call;
}

}  // namespace rocd::impl
