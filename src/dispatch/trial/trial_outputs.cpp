#include "dispatch/trial/trial_outputs.hpp"

#include <algorithm>
#include <cmath>

#include "ops/operation.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

std::optional<std::string> first_difference(const Operand& tensor, const Bytes& got,
                                            const Bytes& reference, double relative_bound) {
  if (got == reference) return std::nullopt;
  const DataType& type = data_type(tensor.dtype);
  double largest = 0;
  tensor.for_each_offset([&](int64_t offset) {
    const double value = decode(&reference[offset], type);
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    return true;
  });
  const double bound = type.fraction_bits == 0 ? 0 : relative_bound * largest;
  std::optional<std::string> difference;
  int64_t index = 0;
  tensor.for_each_offset([&](int64_t offset) {
    const double value = decode(&got[offset], type);
    const double wanted = decode(&reference[offset], type);
    if (value != wanted && !(std::abs(value - wanted) <= bound) &&
        !(std::isnan(value) && std::isnan(wanted))) {
      difference =
          text("{}[{}] is {:.6g}, but the default's is {:.6g}", tensor.name, index, value, wanted);
    }
    ++index;
    return !difference;
  });
  return difference;
}

}  // namespace

TrialOutputs::TrialOutputs(const Call& call, const TrialDevice& trial)
    : trial_(trial), problem_(call.problem), in_place_(call.in_place != nullptr) {
  const std::vector<void**> pointers = operation_of(problem_.op).written(problem_);
  for (const Operand& like : call.tensors()) {
    if (!like.is_output || like.count == 0) continue;
    const uint64_t skew = reinterpret_cast<uintptr_t>(like.data) % ROCD_WORKSPACE_ALIGNMENT;
    Output& output = outputs_.emplace_back(Output{&like, trial_.allocate(skew + like.span_bytes)});
    output.data = static_cast<char*>(output.memory.get()) + skew;
    output.initial =
        in_place_ ? trial_.download(like.data, like.span_bytes) : Bytes(like.span_bytes, 0xff);
    for (void** pointer : pointers) {
      if (*pointer == like.data) *pointer = output.data;
    }
  }
}

void TrialOutputs::reset() const {
  for (const Output& output : outputs_) trial_.upload(output.data, output.initial);
}

void TrialOutputs::keep_as_reference() {
  for (Output& output : outputs_) {
    output.reference = trial_.download(output.data, output.like->span_bytes);
  }
}

std::optional<std::string> TrialOutputs::disagreement() const {
  for (const Output& output : outputs_) {
    const Bytes got = trial_.download(output.data, output.like->span_bytes);
    const double bound = kDataTypes[problem_.type].tolerance;
    if (auto found = first_difference(*output.like, got, output.reference, bound)) return found;
  }
  return std::nullopt;
}

}  // namespace rocd::impl
