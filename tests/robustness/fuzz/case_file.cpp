// Input: a case file.
#include "cases/case_file.hpp"
#include "fuzz.hpp"
#include "support/error.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

void check_container(std::string_view file) {
  const Safetensors contents = parse_safetensors(file);
  const std::string written = serialize(contents);
  const Safetensors again = parse_safetensors(written);
  require(again.metadata == contents.metadata && again.tensors.size() == contents.tensors.size());
  for (const auto& [name, tensor] : contents.tensors) {
    require(tensor.bytes.begin() >= file.begin() && tensor.bytes.end() <= file.end());
    const StoredTensor& copy = again.tensors.at(name);
    require(copy.type == tensor.type && copy.shape == tensor.shape && copy.bytes == tensor.bytes);
  }
}

/// The library trusts a tensor's shape and strides, so they must stay within its bytes.
void check_operand(const TensorSpec& operand) {
  require(operand.is_output || operand.bytes == std::ssize(operand.stored.bytes));
  if (operand.bytes == 0) return;
  int64_t last = 0;
  for (int d = 0; d < operand.tensor.ndim; ++d) {
    require(operand.tensor.shape[d] > 0 && operand.tensor.strides[d] > 0);
    last += (operand.tensor.shape[d] - 1) * operand.tensor.strides[d];
  }
  require((last + 1) * operand.stored.type->bytes() == operand.bytes);
}

}  // namespace

bool test_input(std::string_view input) {
  try {
    check_container(input);
    const Case read = read_case(input, {ROCD_DEVICE_CPU, 0});
    for (const TensorSpec& operand : read.call.tensors) check_operand(operand);
    for (const auto& [name, expected] : read.expected) {
      require(expected.values.shape == read.call[name].stored.shape);
    }
    return true;
  } catch (const impl::Error& failure) {
    require(failure.status() == ROCD_INVALID_ARGUMENT && is_printable(failure.what()));
    return false;
  }
}

}  // namespace rocd::fuzz
