#include "cases/invented_data.hpp"

#include <random>

namespace rocd::impl {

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
    if (&type == &kI32) value = static_cast<double>(invent_index(call, tensor, at));
    encode(value, type, &contents[at * type.bytes()]);
  }
  return contents;
}

}  // namespace rocd::impl
