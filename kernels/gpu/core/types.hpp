// Types that mean the same to every compiler that builds the kernels.
#pragma once

#include "gpu/interface/interface.hpp"

namespace rocd::impl::gpu {

using f16 = _Float16;
/// Its bits. Only conversions and the matrix cores interpret them.
using bf16 = uint16_t;

template <class T, int N>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};

template <class T, int N>
using Vector = typename VectorOf<T, N>::type;

template <class A, class B>
inline constexpr bool kSame = __is_same(A, B);

struct Nothing {};

template <bool kFirst, class A, class B>
struct Choice {
  using type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using type = B;
};
template <bool kFirst, class A, class B>
using Choose = typename Choice<kFirst, A, B>::type;

static_assert(kTypeCount == 4, "a new type needs its place here, and in with_type");

template <rocd_type kType>
using Element =
    Choose<kType == ROCD_TYPE_F64, double,
           Choose<kType == ROCD_TYPE_F32, float, Choose<kType == ROCD_TYPE_F16, f16, bf16>>>;

template <class T>
inline constexpr rocd_type kTypeOf = kSame<T, double>  ? ROCD_TYPE_F64
                                     : kSame<T, float> ? ROCD_TYPE_F32
                                     : kSame<T, f16>   ? ROCD_TYPE_F16
                                                       : ROCD_TYPE_BF16;

/// The type in which products of T are summed.
template <class T>
using Sum = Choose<kSame<T, double>, double, float>;

/// The widest load: 16 bytes of any type.
using Pack = Vector<uint32_t, 4>;

template <class T>
inline constexpr int kPackSize = sizeof(Pack) / sizeof(T);

struct Index3 {
  uint32_t x, y, z;
};

}  // namespace rocd::impl::gpu
