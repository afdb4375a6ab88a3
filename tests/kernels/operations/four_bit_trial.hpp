#pragma once

#include <memory>

#include "kernels/operations/trial.hpp"

namespace rocd::suite {

using reference::Format;

struct WeightsSpec {
  Format format = Format::nf4;
  int64_t blocksize = 64;
  int64_t nested_blocksize = 0;  ///< 0 for plain scales. Quantizing ignores it.
  Layout layout = Layout::dense;
};

struct QuantizeSpec {
  Type type = Type::f32;
  WeightsSpec weights;
  Shape shape;
  Layout layout = Layout::dense;
  std::vector<double> values;  ///< Row-major; random if empty.
};

struct DequantizeSpec {
  Type type = Type::f32;
  WeightsSpec weights;
  Shape shape;
  Layout layout = Layout::dense;
};

struct Matmul4bitSpec {
  Type type = Type::f16;
  WeightsSpec weights;
  Shape rows = {1};  ///< x's leading dimensions. Only a single one may have a layout but dense.
  int64_t n = 16, k = 64;
  bool bias = false;
  Layout layout = Layout::dense;
};

std::unique_ptr<Trial> make_trial(const QuantizeSpec& spec, uint64_t seed);
std::unique_ptr<Trial> make_trial(const DequantizeSpec& spec, uint64_t seed);
std::unique_ptr<Trial> make_trial(const Matmul4bitSpec& spec, uint64_t seed);

}  // namespace rocd::suite
