// The vectors of the instruction set being compiled for. They are the compiler's own, so that
// arithmetic, comparisons and ?: read as they do on scalars.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#define ROCD_INLINE inline __attribute__((always_inline))
// For loops over arrays of vectors, which stay in registers only once unrolled.
#define ROCD_UNROLL _Pragma("GCC unroll 16")

namespace rocd::impl::cpu {

#if defined(__AVX512F__)
#define ROCD_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define ROCD_VECTOR_BYTES 32
#else
#define ROCD_VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

// Choices that were measured with AVX2 apply to it alone.
inline constexpr bool kIsAvx2 = ROCD_VECTOR_BYTES == 32;

// Whether one instruction adds the products of two pairs of bf16, or of 16-bit integers, to a sum.
#if defined(__AVX512BF16__) && defined(__AVX512VNNI__)
#define ROCD_HAS_PAIRS 1
#else
#define ROCD_HAS_PAIRS 0
#endif
inline constexpr bool kHasPairs = ROCD_HAS_PAIRS;

inline constexpr int kCacheLine = 64;
// How far to prefetch in one long run of memory. Cores with AVX-512 use it up much sooner.
inline constexpr int64_t kStreamBytesAhead = ROCD_VECTOR_BYTES == 64 ? 16384 : 2048;

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};
template <class T, int kBytes = ROCD_VECTOR_BYTES>
using Vector = typename VectorOf<T, kBytes>::Type;

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Ints = Vector<int32_t>;
using Words = Vector<uint32_t>;
using Bytes = Vector<uint8_t>;

template <class T>
inline constexpr int kLanesOf = ROCD_VECTOR_BYTES / sizeof(T);
inline constexpr int kLanes = kLanesOf<float>;

template <class V>
inline constexpr int kLanesIn = sizeof(V) / sizeof(V{}[0]);

template <class T>
ROCD_INLINE Vector<T> load(const T* from) {
  Vector<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
ROCD_INLINE void store(Vector<T> v, T* to) {
  std::memcpy(to, &v, sizeof v);
}

// The vector whose lane i is lane(i).
template <class V, class Lane>
ROCD_INLINE constexpr V generate(Lane lane) {
  return [&]<int... kI>(std::integer_sequence<int, kI...>) {
    return V{lane(kI)...};
  }(std::make_integer_sequence<int, kLanesIn<V>>{});
}

template <class T>
ROCD_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};  // Unlike adding zero, this keeps -0 and costs nothing.
}

// Unlike pointer arithmetic, this is defined for an empty operand, and past the end of any.
ROCD_INLINE void* displaced(const void* base, int64_t bytes) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + bytes);
}

// GCC drops a call to a function that does nothing else, unless that is always inlined.
ROCD_INLINE void prefetch(const void* base, int64_t bytes = 0) {
  __builtin_prefetch(displaced(base, bytes));
}

ROCD_INLINE Ints lane_numbers() {
  return generate<Ints>([](int i) { return i; });
}

}  // namespace rocd::impl::cpu
