// A tensor under test: its bytes, the poison around and between its elements, and what it should
// be.
#pragma once

#include <functional>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string>
#include <vector>

#include "framework/reference/reference.hpp"
#include "kernels/operations/random.hpp"

namespace rocd::suite {

using reference::Type;
using Shape = std::vector<int64_t>;
using Bytes = std::vector<unsigned char>;

enum class Layout {
  dense,
  bshd,        ///< The two dimensions before the last trade places.
  transposed,  ///< The last two trade places.
  padded,      ///< Rows are 8 elements further apart.
  every_second_row,
  wild  ///< Any order, gaps anywhere, misaligned and, for an input, sometimes broadcast.
};

enum class Role { input, output };

/// By row-major position.
struct Expectation {
  std::vector<double> values;
  std::vector<double> bounds;
  std::vector<double> vendor_bounds;  ///< Where the contract leaves vendors a choice; else empty.
};

class Operand {
 public:
  /// Poison at each end of the image.
  static constexpr int64_t kGuardBytes = 256;

  /// All poison, which is NaN in every floating-point type.
  Operand(std::string name, Role role, Type type, Shape shape, Layout layout, Random& random);

  /// `value` gets each row-major position in turn.
  void fill(const std::function<double(int64_t)>& value);
  [[nodiscard]] std::vector<double> values() const;

  /// For the reference: broadcast to `rank` dimensions, over the image or over dense `doubles`.
  [[nodiscard]] reference::View view(std::size_t rank) const;
  [[nodiscard]] reference::View view(std::size_t rank, std::vector<double>& doubles) const;

  /// Says where a copy of the image now is. Only [first_byte(), end_byte()) need be mapped.
  void place(void* image, rocd_device device);
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

  /// What is wrong with the image after a call, or "". Only a served call may write to an output.
  [[nodiscard]] std::string fault(Bytes after, bool served, bool by_vendor) const;

  [[nodiscard]] const Bytes& image() const { return image_; }
  [[nodiscard]] int64_t first_byte() const { return kGuardBytes + skew_ * size_of(type_); }
  [[nodiscard]] int64_t end_byte() const { return std::ssize(image_) - kGuardBytes; }
  [[nodiscard]] int64_t count() const;
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] std::string description() const;

  Expectation expected;

 private:
  void arrange(Layout layout, Random& random);
  [[nodiscard]] int64_t byte_of(int64_t position) const;

  std::string name_;
  Role role_;
  Type type_;
  Shape shape_, strides_;
  int64_t skew_ = 0;  ///< Elements past an aligned address.
  Bytes image_;
  Tensor tensor_;
};

// An absent operand is a null pointer.
Tensor tensor_of(const Operand* operand);
reference::View view_of(const Operand* operand, std::size_t rank = 1);

rocd_dtype dtype_of(Type type);
std::string list_text(const Shape& values);

}  // namespace rocd::suite
