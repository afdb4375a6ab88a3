// Lanes, conversions and memory access, over the primitives of the hardware or of a model of it.
#pragma once

#ifdef ROCD_GPU_PRIMITIVES
#include ROCD_GPU_PRIMITIVES
#else
#include "gpu/core/amdgcn.hpp"
#endif

namespace rocd::impl::gpu {

inline constexpr int kWave = kTarget.wave;
inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kLog2E = 1.4426950408889634f;
inline constexpr float kLn2 = 0.6931471805599453f;

template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class To, class From>
ROCD_INLINE To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

ROCD_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
ROCD_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

ROCD_INLINE bool any_lane(bool condition) { return lanes_where(condition) != 0; }

ROCD_INLINE uint32_t lane_index() { return thread_index() % kWave; }
ROCD_INLINE uint32_t wave_index() { return uniform(thread_index() / kWave); }

/// For rare paths inside a main loop, whose addresses would otherwise hold registers throughout.
ROCD_INLINE int thread_index_here() { return pinned(thread_index()) & (kMostThreads - 1); }

ROCD_INLINE Index3 block_index(const GridOrigin& origin) {
  const Index3 block = launched_block();
  return {origin.x + block.x, origin.y + block.y, origin.z + block.z};
}

/// For attention's main kernels.
template <class Arguments>
ROCD_INLINE Index3 interleaved_block(const Arguments& arguments) {
  const Index3 block = block_index(arguments.origin);
  const Place place = interleave_heads({block.x, block.y}, arguments.grid_x, arguments.head_shift);
  return {place.x, place.y, block.z};
}

/// The value of lane ^ mask.
ROCD_INLINE float exchange(float value, uint32_t mask) {
  const auto bits = bit_cast<uint32_t>(value);
  if (kWave == 32 && mask == 16) return bit_cast<float>(read_other_half(bits));
  return bit_cast<float>(read_lane((lane_index() ^ mask) * 4, bits));
}

/// Over the lanes that are equal modulo kStride.
template <int kStride>
ROCD_INLINE float sum_of_lanes(float value) {
#pragma unroll
  for (int mask = kStride; mask < kWave; mask *= 2) value += exchange(value, mask);
  return value;
}

template <int kStride>
ROCD_INLINE float largest_of_lanes(float value) {
#pragma unroll
  for (int mask = kStride; mask < kWave; mask *= 2) value = largest(value, exchange(value, mask));
  return value;
}

template <class T>
ROCD_INLINE Sum<T> widen(T value) {
  if constexpr (kSame<T, bf16>) {
    return bit_cast<float>(uint32_t{value} << 16);
  } else if constexpr (kSame<T, f16>) {
    return from_f16(value);
  } else {
    return value;
  }
}

/// To nearest, ties to even.
template <class T>
ROCD_INLINE T narrow(Sum<T> value) {
  if constexpr (kSame<T, bf16>) {
    return to_bf16(value);
  } else {
    return static_cast<T>(value);
  }
}

/// Narrows the operand of a product. Where bf16 has no instruction, this rounds ties away from zero
/// in a quarter of the time, and keeps only those NaNs whose low bits are clear.
template <class T>
ROCD_INLINE Pack narrow_operands(const float (&values)[kPackSize<T>]) {
  if constexpr (kSame<T, bf16> && kTarget.family != Family::kCdna4) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t low = bit_cast<uint32_t>(values[2 * i]) + 0x8000;
      const uint32_t high = bit_cast<uint32_t>(values[2 * i + 1]) + 0x8000;
      pack[i] = join_halves(low, high, 1);
    }
    return pack;
  } else {
    Vector<T, kPackSize<T>> elements;
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) elements[i] = narrow<T>(values[i]);
    return bit_cast<Pack>(elements);
  }
}

/// narrow_operands keeps only such a NaN.
ROCD_INLINE float canonical(float value) {
  return __builtin_isnan(value) ? __builtin_nanf("") : value;
}

/// One wide access to memory. The GPU needs no more than an element's alignment for it.
template <class Wide, class T>
ROCD_INLINE Wide load(const T* from) {
  Wide value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Wide, class T>
ROCD_INLINE void store(T* to, Wide value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// N adjacent elements, as sums.
template <int N, class T>
ROCD_INLINE void load_widened(const T* from, Sum<T>* to) {
  const auto elements = load<Vector<T, N>>(from);
#pragma unroll
  for (int i = 0; i < N; ++i) to[i] = widen<T>(elements[i]);
}

template <int N, class T>
ROCD_INLINE void store_narrowed(T* to, const Sum<T>* from) {
  Vector<T, N> elements;
#pragma unroll
  for (int i = 0; i < N; ++i) elements[i] = narrow<T>(from[i]);
  store(to, elements);
}

template <class T>
ROCD_INLINE T& element(const rocd_vector& vector, int64_t index) {
  return static_cast<T*>(vector.data)[index * vector.stride];
}

ROCD_INLINE int64_t offset_in(const rocd_view& view, int64_t i, int64_t j, int64_t row,
                              int64_t column = 0) {
  return i * view.stride[0] + j * view.stride[1] + row * view.stride[2] + column * view.stride[3];
}

/// Calls `action` with `data` as a pointer to f32, f16 or bf16, whichever `type` says.
template <class Action>
ROCD_INLINE void with_type(rocd_type type, void* data, Action action) {
  if (type == ROCD_TYPE_F32) {
    action(static_cast<float*>(data));
  } else if (type == ROCD_TYPE_F16) {
    action(static_cast<f16*>(data));
  } else {
    action(static_cast<bf16*>(data));
  }
}

}  // namespace rocd::impl::gpu
