#pragma once

#include <rocm_dispatch/provider.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "ops/problem.hpp"

namespace rocd::impl {

using Sizes = std::initializer_list<int64_t>;

/// "(2, 3)"
std::string shape_text(std::span<const int64_t> sizes);

inline constexpr int kAnyRank = -1;

/// A caller's tensor whose description is sound in itself: sizes and strides are not negative and
/// do not overflow. A dimension of size 1, and every dimension of an empty tensor, has stride 0.
struct Operand {
  const char* name;
  char* data;
  rocd_dtype dtype;
  int rank;
  bool is_output;
  bool strides_descend;  ///< Of an output: each steps past all that the later ones reach.
  int64_t count;
  int64_t span_bytes;  ///< From the first element to the end of the last; 0 if empty.
  int64_t shape[ROCD_MAX_RANK];
  int64_t stride[ROCD_MAX_RANK];

  /// Throws ROCD_INVALID_ARGUMENT, as all the checks here do.
  /// Defined in operand_reader.hpp.
  template <int kRank>
  void read(const char* argument, const rocd_tensor& tensor, bool written);

  [[nodiscard]] int64_t element_bytes() const { return dtype.bits / 8; }

  /// Counted from the last dimension; 1 beyond the first.
  [[nodiscard]] int64_t size_from_end(int back) const {
    return back < rank ? shape[rank - 1 - back] : 1;
  }

  [[nodiscard]] bool has_dtype(const DataType& type) const { return same_dtype(dtype, type.dtype); }

  /// Its type, which must be among `types`: those of `op`.
  [[nodiscard]] rocd_type float_type(rocd_op op, uint32_t types = kUsualTypes) const {
#pragma GCC unroll 8
    for (rocd_type type = 0; type < kTypeCount; ++type) {
      if (has_dtype(kDataTypes[type]) && (types & ROCD_BIT(type)) != 0) return type;
    }
    refuse_float_type(op);
  }

  void require_dtype(const DataType& wanted) const {
    if (!has_dtype(wanted)) refuse_dtype(wanted.dtype);
  }
  void require_dtype_of(const Operand& other) const {
    if (!same_dtype(dtype, other.dtype)) refuse_dtype_of(other);
  }

  /// `meaning` names the dimensions, as in "(B, Hq, Sq, D)".
  void require_rank(int lowest, int highest, const char* meaning) const {
    if (rank < lowest || rank > highest) refuse_rank(lowest, highest, meaning);
  }

  template <class... Size>
  void require_shape(const char* meaning, Size... wanted) const {
    const int64_t* size = shape;
    if (rank != sizeof...(Size) || ((*size++ != wanted) || ...)) refuse_shape({wanted...}, meaning);
  }

  /// Broadcast, by NumPy's rules, to four sizes.
  [[nodiscard, gnu::always_inline]] rocd_view broadcast(const char* meaning, int64_t a, int64_t b,
                                                        int64_t c, int64_t d) const {
    const auto fits = [&](int back, int64_t wanted) {
      return size_from_end(back) == wanted || size_from_end(back) == 1;
    };
    if (rank > 4 || !fits(3, a) || !fits(2, b) || !fits(1, c) || !fits(0, d)) {
      refuse_broadcast({a, b, c, d}, meaning);
    }
    const auto step = [&](int back) { return back < rank ? stride[rank - 1 - back] : 0; };
    return {data, {step(3), step(2), step(1), step(0)}};
  }

  /// The strides of the first `rank` (at most four) dimensions, in place.
  [[nodiscard]] rocd_view view() const {
    const auto step = [&](int d) { return d < rank ? stride[d] : 0; };
    return {data, {step(0), step(1), step(2), step(3)}};
  }

  /// As one row of `wanted` elements, whatever its shape. `meaning` explains the count.
  [[nodiscard]] rocd_vector vector(int64_t wanted, const char* meaning) const;

  /// (..., columns) as (1, 1, rows, columns).
  [[nodiscard]] rocd_view as_matrix() const;
  /// Merges dimensions [0, end) where strides allow, and drops those of size 1. Returns how many
  /// remain.
  int merge_dimensions(int end, int64_t* merged_shape, int64_t* merged_stride) const;

  /// Calls `visit` with each element's byte offset, in row-major order, until it returns false.
  template <class Visit>
  bool for_each_offset(const Visit& visit, int dimension = 0, int64_t offset = 0) const {
    if (dimension == rank) return visit(offset * element_bytes());
    for (int64_t i = 0; i < shape[dimension]; ++i) {
      if (!for_each_offset(visit, dimension + 1, offset + i * stride[dimension])) return false;
    }
    return true;
  }

  [[nodiscard]] std::string shape_text() const;
  [[nodiscard]] std::string strides_text() const;
  [[nodiscard]] std::string type_text() const;

 private:
  /// Leaves room to add a few sizes or offsets together without overflow.
  static constexpr uint64_t kMaxSize = uint64_t{1} << 56;

  // These only word an error that the checks above have found.
  enum class Fault { kRank, kNoShape, kType, kExtent, kAddress, kAlignment };
  [[noreturn, gnu::cold]] void refuse(Fault fault, const rocd_tensor& tensor);
  [[noreturn, gnu::cold]] void refuse_extent(const rocd_tensor& tensor);
  [[noreturn, gnu::cold]] void refuse_float_type(rocd_op op) const;
  [[noreturn, gnu::cold]] void refuse_dtype(rocd_dtype wanted) const;
  [[noreturn, gnu::cold]] void refuse_dtype_of(const Operand& other) const;
  [[noreturn, gnu::cold]] void refuse_rank(int lowest, int highest, const char* meaning) const;
  [[noreturn, gnu::cold]] void refuse_shape(Sizes wanted, const char* meaning) const;
  [[noreturn, gnu::cold]] void refuse_broadcast(Sizes wanted, const char* meaning) const;
};

}  // namespace rocd::impl
