#include "cases/problem_text.hpp"

#include <algorithm>
#include <cctype>
#include <random>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

std::vector<std::string> words_in(std::string_view words) {
  std::string spaced(words);
  for (char& c : spaced) {
    // No word starts with a digit, so a comma before one is within a value, as in 128,128.
    const bool separates = c == ',' && std::isdigit(static_cast<unsigned char>((&c)[1])) == 0;
    if (separates || c == '\t' || c == '\n') c = ' ';
  }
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

std::string invent_contents(CallSpec& call, const TensorSpec& tensor) {
  const DataType& type = *tensor.stored.type;
  const auto invent_index = operation_of(call.op).invent_index;
  std::minstd_rand random(std::hash<std::string>()(tensor.name));
  std::string contents(tensor.bytes, '\0');
  for (int64_t at = 0; at < tensor.bytes / type.bytes(); ++at) {
    const auto draw = static_cast<int64_t>(random());
    // Either sign, and a magnitude from 1/16 to 1.
    auto value = static_cast<double>((4096 + draw / 2 % 61440) * (draw % 2 == 0 ? 1 : -1)) / 65536;
    if (type.fraction_bits == 0) value = static_cast<double>(draw % 256);
    if (invent_index != nullptr && (&type == &kI32 || type.bytes() == 1)) {
      value = static_cast<double>(invent_index(call, tensor, at));
    }
    encode(value, type, &contents[at * type.bytes()]);
  }
  return contents;
}

}  // namespace rocd::impl
