// Random operands, and spot checks of results.
#pragma once

#include <optional>

#include "ops/types.hpp"
#include "workload.hpp"

namespace rocd::bench {

using impl::kF32, impl::kI32, impl::kU8;
using Type = impl::DataType;

inline constexpr const Type& kF64 = impl::data_type(f64);
inline constexpr const Type& kF16 = impl::data_type(f16);
inline constexpr const Type& kBf16 = impl::data_type(bf16);

// A dense tensor on the target's device, with a copy on the host. Floating-point values start with
// random signs and mantissas, and magnitudes from 1/8 to 2; integers with random bits.
class Array {
 public:
  Array(const Target& target, Type type, const Dims& shape);

  Tensor tensor() const { return part(0, shape_); }
  Tensor part(int64_t first, const Dims& shape) const;
  const Type& type() const { return type_; }
  const Dims& shape() const { return shape_; }
  int64_t size() const { return size_; }
  uint64_t bytes() const { return host_.bytes(); }

  template <class T>
  T* host() const {
    return static_cast<T*>(host_.data());
  }
  // A floating-point element of the host's copy.
  double operator[](int64_t index) const;

  void upload() const;
  void download() const;

 private:
  Type type_;
  Dims shape_;
  int64_t size_;
  Buffer host_;
  std::optional<Buffer> device_;
};

// A sum in float64, which knows how far rounding may move it.
class Expected {
 public:
  // A term that is itself a sum may have cancelled: `scale` is then its size without cancellation.
  void add(double term, double scale) {
    sum_ += term;
    squares_ += scale * scale;
  }
  void add(double term) { add(term, term); }

  double sum() const { return sum_; }
  double scale() const;
  // `leeway` widens the bound for a peer that computes in less than f32.
  void compare(const Array& result, int64_t index, double leeway = 1) const;

 private:
  double sum_ = 0, squares_ = 0;
};

// The case that measures the most that the machine can multiply in this type.
std::string arithmetic_limit(const Type& type);

// Some indices below `count`, with the first and the last.
std::vector<int64_t> spots(int64_t count);

}  // namespace rocd::bench
