#include "cases/record.hpp"

#include <algorithm>

#include "ops/problem_class.hpp"
#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr std::string_view kRecordKind = "rocm-dispatch problem";
constexpr int64_t kRecordFormat = 1;

Shape recorded_sizes(JsonView tensor, const std::string& name, const char* key) {
  Shape sizes;
  for (JsonView item : tensor[key].items()) {
    sizes.push_back(item.is_integer() ? item.integer() : -1);
  }
  if (!tensor[key]->is_array() || sizes.size() > ROCD_MAX_RANK ||
      std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    reject("tensors.{}.{} is {}, expected at most {} whole numbers from 0", name, key,
           quote(tensor[key].str()), ROCD_MAX_RANK);
  }
  return sizes;
}

/// From the first element to the end of the last.
int64_t span_of(const TensorSpec& operand) {
  if (operand.bytes == 0) return 0;
  int64_t elements = 1;
  for (std::size_t d = 0; d < operand.shape.size(); ++d) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(operand.strides[d], operand.shape[d] - 1, &reach) ||
        __builtin_add_overflow(elements, reach, &elements)) {
      reject("tensors.{}.strides overflow", operand.name);
    }
  }
  return byte_size(operand.name, *operand.stored.type, {elements});
}

void add_recorded(CallSpec& call, const Field& field, JsonView described) {
  const std::string name = field.name;
  const DataType& type = type_named(described["dtype"].string(), "tensors." + name);
  TensorSpec& added = call.add(name, type, recorded_sizes(described, name, "shape"));
  const Shape strides = recorded_sizes(described, name, "strides");
  if (strides.size() != added.shape.size()) {
    reject("tensors.{} has {} sizes, but {} strides", name, added.shape.size(), strides.size());
  }
  // Indices stay dense, so that each can have a value of its own.
  if (!field.is_index) std::ranges::copy(strides, added.strides.begin());
  added.bytes = span_of(added);
}

}  // namespace

std::string format_record(const Call& call, std::string_view arch, int threads) {
  Json tensors = Json::object(), options = Json::object();
  std::map<std::string_view, const void*> addresses;
  for (const Operand& operand : call.tensors()) {
    if (&operand == call.in_place) continue;
    addresses[operand.name] = operand.data;
    tensors[operand.name] = {
        {"dtype", operand.type_text()},
        {"shape", std::vector(operand.shape, operand.shape + operand.rank)},
        {"strides", std::vector(operand.stride, operand.stride + operand.rank)}};
  }
  CallSpec spec(call);
  for (const auto& [field, holder, is_output] : spec.slots) {
    if (field.same_flag != nullptr && tensors.contains(field.name)) {
      options[field.same_flag] = addresses[field.name] == addresses[field.same_as];
    }
    if (!spec.options.has(field.name)) continue;
    const std::string& value = spec.options[field.name];
    options[field.name] = field.kind == Field::kChoice ? Json(value) : Json::parse(value);
  }
  // A reader of format 1 may know a causal mask by this alone.
  if (options.contains("causal")) options["window_right"] = 0;
  const Json rest = {{"format", kRecordFormat},
                     {"arch", arch},
                     {"class", class_name(call.problem, threads)},
                     {"op", op_name(call.problem.op)},
                     {"threads", threads},
                     {"tensors", tensors},
                     {"options", options}};
  return text("{},{}\n", kRecordStart, dump(rest, /*indent=*/-1).substr(1));
}

bool is_record_file(std::string_view content) {
  // An editor may have added spaces or a byte order mark. A case starts with a length of 8 bytes.
  return content.substr(0, 8).find('\0') == content.npos &&
         content.find(kRecordKind) != content.npos;
}

Json parse_record(std::string_view line) {
  Json parsed = parse_json(line, "the record");
  const JsonView record = parsed;
  if (record["kind"].string() != kRecordKind) reject("its \"kind\" is not \"{}\"", kRecordKind);
  if (record["format"].integer() != kRecordFormat) {
    reject("it has format {}, and this version reads {}", quote(record["format"].str()),
           kRecordFormat);
  }
  return parsed;
}

CallSpec read_record(JsonView record, rocd_device device) {
  NamedValues heading("member", {{"op", record["op"].string()}});
  CallSpec call(op_named(heading, "op"), device, NamedValues());
  const JsonView options = record["options"];
  for (const auto& [field, holder, is_output] : call.slots) {
    const JsonView given = (field.kind == Field::kTensor ? record["tensors"] : options)[field.name];
    const bool is_same = field.same_flag != nullptr ? options[field.same_flag].flag()
                                                    : field.same_as != nullptr && given.is_null();
    if (is_same) {
      call.alias(field.name, field.same_as);
    } else if (given.is_null()) {
      continue;  // The library says which it needs.
    } else if (field.kind == Field::kTensor) {
      add_recorded(call, field, given);
    } else {
      call.options.values[field.name] = field.kind == Field::kChoice ? given.string() : given.str();
    }
  }
  call.read_options(/*as_in_cases=*/false);
  return call;
}

}  // namespace rocd::impl
