#pragma once

#include <rocm_dispatch/provider.h>

#include <cstdint>
#include <initializer_list>
#include <string>

namespace rocd::impl {

using Sizes = std::initializer_list<int64_t>;

inline constexpr rocd_dtype kF32 = ROCD_DTYPE_F32;
inline constexpr rocd_dtype kI32 = ROCD_DTYPE_I32;
inline constexpr rocd_dtype kU8 = ROCD_DTYPE_U8;

/// A caller's tensor whose description is sound in itself: sizes and strides are not negative and
/// do not overflow. A dimension of size 1, and every dimension of an empty tensor, has stride 0.
struct Operand {
  const char* name;
  char* data;
  rocd_dtype dtype;
  int rank;
  bool is_output;
  int64_t count;
  int64_t span_bytes;  ///< From the first element to the end of the last; 0 if empty.
  int64_t shape[ROCD_MAX_RANK];
  int64_t stride[ROCD_MAX_RANK];

  /// Fills in everything but `is_output`. Throws ROCD_INVALID_ARGUMENT, as all the checks here do.
  void read(const char* argument, const rocd_tensor& tensor);

  [[nodiscard]] int64_t element_bytes() const { return dtype.bits / 8; }

  /// Counted from the last dimension; 1 beyond the first.
  [[nodiscard]] int64_t size_from_end(int back) const {
    return back < rank ? shape[rank - 1 - back] : 1;
  }

  [[nodiscard]] bool has_dtype(rocd_dtype other) const {
    return dtype.code == other.code && dtype.bits == other.bits;
  }

  /// Its floating-point type, which must be one that `op` is defined for.
  [[nodiscard]] rocd_type float_type(rocd_op op) const;

  void require_dtype(rocd_dtype wanted) const;
  void require_dtype_of(const Operand& other) const;

  /// `meaning` names the dimensions, as in "(B, Hq, Sq, D)".
  void require_rank(int lowest, int highest, const char* meaning) const;
  void require_shape(Sizes wanted, const char* meaning) const;

  /// Broadcast, by NumPy's rules, to four sizes.
  [[nodiscard]] rocd_view broadcast(Sizes wanted, const char* meaning) const;

  /// The strides of the first `rank` (at most four) dimensions, in place.
  [[nodiscard]] rocd_view view() const;

  /// As one row of `wanted` elements, whatever its shape. `meaning` explains the count.
  [[nodiscard]] rocd_vector vector(int64_t wanted, const char* meaning) const;

  /// Merges dimensions [0, end) where strides allow, and drops those of size 1. Returns how many
  /// remain.
  int merge_dimensions(int end, int64_t* merged_shape, int64_t* merged_stride) const;

  [[nodiscard]] std::string shape_text() const;
  [[nodiscard]] std::string strides_text() const;
};

}  // namespace rocd::impl
