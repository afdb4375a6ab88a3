// What an operation's folder says of it. Validation is apart, in call.hpp, so that it stays inline.
#pragma once

#include <optional>
#include <vector>

#include "ops/field.hpp"
#include "ops/problem.hpp"

namespace rocd::impl {

class CallSpec;
class Classifier;
struct KnownCall;
struct TensorSpec;

/// What one workgroup of a GPU kernel computes. Attention: its own rows, the other side's, and the
/// head size. A product: m, n and k. A conversion: values, in `columns`.
struct TileSize {
  int64_t rows = 0, columns = 0, depth = 0;
  bool is_general = false;  ///< Attention: the kernel takes the options that the plain ones lack.
};

/// The references must be given; the pointers are for operations that need them.
struct Operation {
  uint32_t types;  ///< ROCD_BIT of each.
  const Struct& arguments;

  /// For a problem in words: adds the inputs that the sizes in `call.options` describe.
  void (&add_inputs)(CallSpec& call, const DataType& type);
  /// Given the inputs.
  void (&add_outputs)(CallSpec& call);

  /// Lists what sets problems apart for tuning. The sizes also make the summary.
  void (&classify)(const Problem& problem, Classifier& traits);
  /// Each pointer of the problem that may point at an output.
  std::vector<void**> (&written)(Problem& problem);

  /// For testing a provider. Call 0 is the plainest, and there is nothing past the last.
  std::optional<KnownCall> (&known_call)(rocd_op op, rocd_type type, std::size_t index);
  /// For testing a GPU kernel along each of its paths, or with `split` the pass that merges its
  /// sums. It may have to decline some. The first has a whole tile and a tail along every axis,
  /// which uses every wave and register.
  std::vector<KnownCall> (*kernel_calls)(rocd_op op, rocd_type type, TileSize tile, bool split);

  /// Adds to `call.options` whatever `add_outputs` needs that the inputs do not tell.
  void (*describe_outputs)(CallSpec& call);
  /// Checks the contents of index tensors, which the library cannot see on a GPU.
  void (*check_indices)(CallSpec& call);
  /// An element in range, for an i32 or 8-bit tensor that has no contents.
  int64_t (*invent_index)(CallSpec& call, const TensorSpec& tensor, int64_t at);
  /// The operation whose arguments are this one's `forward`, and whose outputs it reads.
  rocd_op forward;
};

namespace ops {
#define ROCD_DECLARE(op, name, Args) extern const Operation name;
ROCD_OPERATIONS(ROCD_DECLARE)
#undef ROCD_DECLARE
}  // namespace ops

const Operation& operation_of(rocd_op op);

}  // namespace rocd::impl
