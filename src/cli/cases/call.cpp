#include "cli/cases/call.hpp"

#include <algorithm>
#include <utility>

#include "cli/cases/recorded_call.hpp"
#include "cli/failure.hpp"

namespace rocd::cli {
namespace {

struct Operation {
  const char* name;
  rocd_op op;
  const void* (*read)(CaseFields& fields, Call& call);
};

constexpr Operation kOperations[] = {
    {"attention_forward", ROCD_OP_ATTENTION_FORWARD, read_attention_forward},
    {"attention_backward", ROCD_OP_ATTENTION_BACKWARD, read_attention_backward},
    {"gemm", ROCD_OP_GEMM, read_gemm},
    {"quantize_4bit", ROCD_OP_QUANTIZE_4BIT, read_quantize_4bit},
    {"dequantize_4bit", ROCD_OP_DEQUANTIZE_4BIT, read_dequantize_4bit},
    {"matmul_4bit", ROCD_OP_MATMUL_4BIT, read_matmul_4bit},
};

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    strides[d] = std::exchange(stride, stride * std::max<int64_t>(shape[d], 1));
  }
  return strides;
}

std::optional<Expectation> read_expectation(CaseFields& fields, const Operand& output) {
  const StoredTensor* values = fields.optional_tensor("expected." + output.name);
  if (values == nullptr) return std::nullopt;
  if (values->shape != output.stored.shape) {
    reject("tensor 'expected.{}' has shape {}, but the inputs give it shape {}", output.name,
           shape_text(values->shape), shape_text(output.stored.shape));
  }
  const auto atol = fields.number<double>("atol." + output.name);
  if (atol < 0) reject("metadata 'atol.{}' is {}, expected at least 0", output.name, atol);
  return Expectation{*values, atol};
}

}  // namespace

Call::Call(std::string_view file, rocd_device device) : device_(device) {
  if (is_record_file(file)) reject("the file holds recorded problems, which only tune takes");
  CaseFields fields(parse_safetensors(file));
  std::vector<std::string> names;
  for (const Operation& operation : kOperations) names.emplace_back(operation.name);
  const Operation& operation = kOperations[fields.index_among("op", names)];
  op_name = operation.name;
  op = operation.op;
  args = operation.read(fields, *this);
  for (Operand& operand : operands) {
    if (operand.is_output) operand.expected = read_expectation(fields, operand);
  }
  fields.reject_unread();
}

Call::Call(JsonView record, rocd_device device) : is_recorded(true), device_(device) {
  const std::string& name = record["op"].string();
  const auto* operation = std::ranges::find(kOperations, name, &Operation::name);
  if (operation == std::end(kOperations)) reject("op is {}, which is no operation", quote(name));
  op_name = operation->name;
  op = operation->op;
  args = read_record(record, *this);
}

Operand& Call::add(const std::string& name, const StoredTensor& stored, Transposition swap) {
  Operand& operand = operands.emplace_back();
  operand.name = name;
  operand.stored = stored;
  operand.bytes = byte_size(name, *stored.type, stored.shape);
  operand.shape = stored.shape;
  operand.strides = dense_strides(stored.shape);
  if (swap.first != swap.second) {
    for (Shape* sizes : {&operand.shape, &operand.strides}) {
      std::swap(sizes->rbegin()[swap.first], sizes->rbegin()[swap.second]);
    }
  }
  operand.tensor = {.device = device_,
                    .ndim = static_cast<int32_t>(stored.shape.size()),
                    .dtype = stored.type->dtype,
                    .shape = operand.shape.data(),
                    .strides = operand.strides.data()};
  return operand;
}

const rocd_tensor* Call::input(const std::string& name, const StoredTensor& stored,
                               Transposition swap) {
  return &add(name, stored, swap).tensor;
}

const rocd_tensor* Call::optional_input(CaseFields& fields, const std::string& name) {
  const StoredTensor* stored = fields.optional_tensor(name);
  return stored != nullptr ? input(name, *stored) : nullptr;
}

const rocd_tensor* Call::output(const std::string& name, const ElementType& type,
                                const Shape& stored_shape, Transposition swap) {
  Operand& operand = add(name, {&type, stored_shape}, swap);
  operand.is_output = true;
  return &operand.tensor;
}

}  // namespace rocd::cli
