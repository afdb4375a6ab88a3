// Small calls whose answers are known, for testing a library before it is trusted.
#pragma once

#include <functional>
#include <optional>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string>
#include <vector>

#include "ops/call.hpp"
#include "ops/operation.hpp"

namespace rocd::impl {

/// All operands lie in one block of memory, which is copied to the device and back.
struct KnownCall {
  struct Expected {
    const char* name;
    std::size_t offset;
    const DataType& type;
    std::vector<double> values;
    double tolerance;
  };

  std::vector<unsigned char> memory;  ///< Inputs, and outputs filled with NaN.
  std::vector<Expected> outputs;

  /// The problem, given where the block is.
  std::function<Problem(char* memory, rocd_device device)> problem;

  /// The problem with no memory behind it, for asking who would serve it.
  [[nodiscard]] Problem sample(rocd_device device) const;

  /// The first wrong value in the block as it came back.
  [[nodiscard]] std::optional<std::string> fault_in(const std::vector<unsigned char>& result) const;
};

namespace known {

using Values = std::vector<double>;

/// A tensor's place in the block.
struct Placed {
  std::size_t offset = 0;
  rocd_dtype dtype{};
  Dims shape;
};

/// Turns places into tensors, for a block at a given address.
struct Block {
  char* memory;
  rocd_device device;

  Tensor operator()(const Placed& placed) const {
    if (placed.dtype.bits == 0) return {};
    return {memory + placed.offset, placed.dtype, placed.shape, device};
  }
};

/// Lays out the operands of a known call in its block.
class Builder {
 public:
  explicit Builder(rocd_type type);

  const rocd_dtype dtype;
  const double tolerance;

  int next(int limit);

  /// Quarters from -2 to 2, which every type holds exactly.
  Values random(int64_t count);

  Placed input(const Values& values, rocd_dtype type, const Dims& shape);

  /// `bound` is relative to the largest of the values.
  Placed output(const char* name, Values values, rocd_dtype type, const Dims& shape, double bound);
  void expect(const char* name, const Placed& placed, Values values, double bound);

  /// `describe` takes a Block and returns the C++ layer's arguments for `op`.
  template <class Describe>
  KnownCall finish(rocd_op op, Describe describe) {
    call_.problem = [op, describe = std::move(describe)](char* memory, rocd_device device) {
      const auto operation = describe(Block{memory, device});
      detail::CCall structs({});
      const auto args = structs.args(operation);
      return Call(op, &args, Purpose::kPlan).problem;
    };
    return std::move(call_);
  }

 private:
  Placed reserve(std::size_t count, rocd_dtype type, const Dims& shape);

  KnownCall call_;
  uint64_t state_ = 1;
};

/// a (batch, m, k) times the transpose of b (batch, n, k).
Values multiply(const Values& a, const Values& b, int64_t m, int64_t n, int64_t k);

/// Each of `c` serves `run` values in a row, and `c` is repeated to the size of `out`.
void scale_and_add(Values& out, double alpha, double beta, const Values& c, int64_t run = 1);

/// The least depth of a product that a GPU kernel splits.
inline int64_t depth_to_split(TileSize tile) { return 16 * tile.depth; }

template <class Shapes, class Make>
std::vector<KnownCall> each_of(const Shapes& shapes, const Make& make) {
  std::vector<KnownCall> calls;
  calls.reserve(shapes.size());
  for (const auto& shape : shapes) calls.push_back(make(shape));
  return calls;
}

}  // namespace known
}  // namespace rocd::impl
