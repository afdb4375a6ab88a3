#include "cases/case_file.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

/// The library takes int32. A value that does not fit is out of range either way.
StoredTensor as_indices(CallSpec& call, const char* name, const StoredTensor& given) {
  if (given.type != &kI32 && given.type != &kI64) {
    reject("tensor '{}' has dtype {}, expected I32 or I64", name, given.type->safetensors);
  }
  std::string& bytes = call.owned.emplace_back(given.count() * kI32.bytes(), '\0');
  for (int64_t i = 0; i < given.count(); ++i) {
    encode(std::clamp<double>(given.at(i), INT32_MIN, INT32_MAX), kI32, &bytes[i * kI32.bytes()]);
  }
  return {&kI32, given.shape, bytes};
}

void add_input(CallSpec& call, const Field& field, const StoredTensor& given) {
  if (const auto rank = std::ssize(given.shape); rank < field.min_rank || rank > field.max_rank) {
    reject("tensor '{}' has shape {} of rank {}, expected rank {}{}", field.name,
           shape_text(given.shape), rank, field.min_rank,
           field.max_rank > field.min_rank ? text(" to {}", field.max_rank) : "");
  }
  const StoredTensor stored = field.is_index ? as_indices(call, field.name, given) : given;
  call.add(field.name, *stored.type, call.transposed(field, stored.shape)).stored = stored;
}

Expectation read_expectation(CallSpec& call, const TensorSpec& output, const StoredTensor& values) {
  if (values.shape != output.stored.shape) {
    reject("tensor 'expected.{}' has shape {}, but the inputs give it shape {}", output.name,
           shape_text(values.shape), shape_text(output.stored.shape));
  }
  const auto atol = call.options.number<double>("atol." + output.name);
  if (atol < 0) reject("metadata 'atol.{}' is {}, expected at least 0", output.name, atol);
  return {values, atol};
}

const Field& field_of(const CallSpec& call, std::string_view name) {
  const auto has_name = [&](const CallSpec::Slot& slot) { return slot.field.name == name; };
  return std::ranges::find_if(call.slots, has_name)->field;
}

bool is_swapped(const Operand& operand, const Transposition& swap) {
  const int64_t inner = operand.stride[operand.rank - 1 - swap.first];
  const int64_t outer = operand.stride[operand.rank - 1 - swap.second];
  return 0 < outer && outer < inner;
}

/// In the order in which the file stores it, and without repeating what is broadcast.
StoredTensor gather(CallSpec& call, const Field& field, Operand operand, const std::string& span) {
  Shape shape = call.transposed(field, {operand.shape, operand.shape + operand.rank});
  const Shape strides = call.transposed(field, {operand.stride, operand.stride + operand.rank});
  for (int d = 0; d < operand.rank; ++d) {
    if (field.broadcasts && strides[d] == 0 && operand.count > 0) shape[d] = 1;
    operand.shape[d] = shape[d];
    operand.stride[d] = strides[d];
  }
  std::string& dense = call.owned.emplace_back();
  if (operand.count > 0) {
    operand.for_each_offset([&](int64_t at) {
      dense.append(span, at, operand.element_bytes());
      return true;
    });
  }
  return {&data_type(operand.dtype), shape, dense};
}

}  // namespace

Case read_case(std::string_view file, rocd_device device) {
  const Safetensors contents = parse_safetensors(file);
  NamedValues metadata("metadata", contents.metadata), names("tensor");
  for (const auto& [name, tensor] : contents.tensors) names.values[name] = name;
  const rocd_op op = op_named(metadata, "op");
  const Operation& operation = operation_of(op);
  Case result{{op, device, std::move(metadata)}};
  CallSpec& call = result.call;

  for (const auto& [field, holder, is_output] : call.slots) {
    if (field.kind != Field::kTensor || is_output || field.in_cases != Field::kStored) continue;
    if (!names.has(field.name) && field.is_optional) continue;
    add_input(call, field, contents.tensors.at(names[field.name]));
  }
  call.read_options(/*as_in_cases=*/true);
  operation.add_outputs(call);
  for (const TensorSpec& output : call.tensors) {
    const std::string name = "expected." + output.name;
    if (!output.is_output || !names.has(name)) continue;
    result.expected[output.name] = read_expectation(call, output, contents.tensors.at(name));
  }

  // Frameworks' writers sign a file this way.
  const std::set<std::string> frameworks = {"flax", "mlx", "np", "pt", "tf"};
  std::erase_if(call.options.values, [&](const auto& option) {
    return option.first == "format" && frameworks.contains(option.second);
  });
  names.reject_unread();
  call.options.reject_unread();
  if (operation.check_indices != nullptr) operation.check_indices(call);
  return result;
}

std::string write_case(const Call& call,
                       const std::function<std::string(const Operand&)>& download) {
  CallSpec spec(call);
  NamedValues::Values& metadata = spec.options.values;
  for (const auto& [field, holder, is_output] : spec.slots) {
    if (field.in_cases == Field::kDerived) metadata.erase(field.name);
    if (field.in_cases == Field::kRefused && metadata.contains(field.name)) {
      fail(ROCD_UNSUPPORTED, "a case file cannot hold {}", field.name);
    }
  }
  metadata["op"] = op_name(spec.op);
  for (const Operand& operand : call.tensors()) {
    spec.add(operand.name, data_type(operand.dtype), {operand.shape, operand.shape + operand.rank});
    const Transposition* swap = field_of(spec, operand.name).transposition;
    if (swap != nullptr && !operand.is_output && is_swapped(operand, *swap)) {
      metadata[swap->option] = swap->swapped;
    }
  }
  if (const auto describe = operation_of(spec.op).describe_outputs) describe(spec);

  Safetensors contents{metadata};
  for (const Operand& operand : call.tensors()) {
    if (operand.is_output) continue;
    contents.tensors[operand.name] =
        gather(spec, field_of(spec, operand.name), operand, download(operand));
  }
  std::string file = serialize(contents);
  try {
    read_case(file, call.device);
  } catch (const Error& error) {
    fail(ROCD_UNSUPPORTED, "a case file cannot hold this call: {}", error.what());
  }
  return file;
}

}  // namespace rocd::impl
