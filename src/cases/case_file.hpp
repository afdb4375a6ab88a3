// One call in a safetensors file. docs/command-line.md gives the format.
#pragma once

#include <functional>

#include "cases/safetensors.hpp"

namespace rocd::impl {

struct Expectation {
  StoredTensor values;
  double atol = 0;
};

struct Case {
  CallSpec call;
  std::map<std::string, Expectation> expected;  ///< By output.
};

/// The result points into `file`. Throws ROCD_INVALID_ARGUMENT if the case is malformed.
Case read_case(std::string_view file, rocd_device device);

/// A file of the call's inputs and options. `download` gives the bytes that an operand spans.
/// Throws ROCD_UNSUPPORTED for what no case can hold.
std::string write_case(const Call& call,
                       const std::function<std::string(const Operand&)>& download);

}  // namespace rocd::impl
