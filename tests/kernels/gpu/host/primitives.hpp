// A model of kernels/gpu/core/amdgcn.hpp for the host. ROCD_GPU_FAMILY and HOST_WAVE say of which
// GPU.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "host/workgroup.hpp"

// The kernels fill vectors an element at a time, and pin registers that a rare path leaves unset.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#define ROCD_INLINE inline

#define ROCD_GPU_ENTRY(name, Kernel)                                    \
  const bool name##_added = host::add_kernel(                           \
      {#name,                                                           \
       [](const void* arguments, void* shared) {                        \
         Kernel::run(*static_cast<const Kernel::Arguments*>(arguments), \
                     *static_cast<Kernel::Shared*>(shared));            \
       },                                                               \
       sizeof(Kernel::Arguments), sizeof(Kernel::Shared), Kernel::kThreads, kTarget.wave});

namespace rocd::impl::gpu {

inline constexpr Target kTarget = {Family::ROCD_GPU_FAMILY, HOST_WAVE};

inline int thread_index() { return static_cast<int>(host::position.thread); }
inline Index3 launched_block() { return host::position.block; }
auto uniform(auto value) { return value; }

inline void barrier(int line = __builtin_LINE()) { host::wait_for_workgroup(line); }
inline void wave_barrier() {
  host::wait_for_wave([](void* const*) {}, nullptr);
}

/// Returns this lane's `own` once `Lane::combine` has seen those of the whole wave.
template <class Lane>
Lane together(Lane own) {
  host::wait_for_wave(
      [](void* const* data) {
        Lane::combine([data](uint32_t lane) -> Lane& { return *static_cast<Lane*>(data[lane]); });
      },
      &own);
  return own;
}

struct Vote {
  bool value;
  uint64_t result;

  static void combine(auto lane) {
    uint64_t bits = 0;
    for (int i = 0; i < kTarget.wave; ++i) bits |= uint64_t{lane(i).value} << i;
    for (int i = 0; i < kTarget.wave; ++i) lane(i).result = bits;
  }
};

struct Permute {
  uint32_t address, value, result;

  static void combine(auto lane) {
    for (int i = 0; i < kTarget.wave; ++i) {
      lane(i).result = lane(lane(i).address / 4 % kTarget.wave).value;
    }
  }
};

inline uint64_t lanes_where(bool condition) { return together(Vote{condition}).result; }
inline uint64_t load_constant(const void* from) {
  uint64_t value = 0;
  std::memcpy(&value, from, sizeof value);
  return value;
}
inline uint32_t read_lane(uint32_t address, uint32_t value) {
  return together(Permute{address, value}).result;
}
inline uint32_t read_other_half(uint32_t value) {
  return read_lane((thread_index() ^ 16) * 4, value);
}

inline float exp2(float value) { return std::exp2(value); }
inline float log2(float value) { return std::log2(value); }
inline float approximate_reciprocal(float value) { return 1.0f / value; }
inline float largest(float a, float b) { return b > a || std::isnan(a) ? b : a; }
template <class T>
T pinned(T value) {
  return value;
}
inline uint32_t opaque(uint32_t value) { return value; }
inline float in_scalar_register(float value) { return value; }
template <class T>
const T& in_vector_registers(const T& object) {
  return object;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
inline void keep_order() {}
inline void keep_reads_and_products_in_order() {}

inline uint32_t join_halves(uint32_t first, uint32_t second, int half) {
  return (first >> 16 * half & 0xffff) | second >> 16 * half << 16;
}

// The compiler's own conversion is a slow library call.
inline float from_f16(f16 value) {
  const uint32_t bits = std::bit_cast<uint16_t>(value);
  if ((bits & 0x7c00) == 0x7c00) return value;
  return std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112f;
}

inline bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float dot2(Vector<f16, 2> a, Vector<f16, 2> b, float sum) {
  return sum + from_f16(a[0]) * from_f16(b[0]) + from_f16(a[1]) * from_f16(b[1]);
}

/// A 16 x 16 matrix instruction, with the lane layouts of AMD's ISA manuals. Lane l brings row l %
/// 16 of A and column l % 16 of B, and gets that column of the sums.
template <class T, int N>
struct Product {
  static constexpr int kGroups = kTarget.wave / 16;
  static constexpr int kSums = 16 / kGroups;
  static constexpr bool kRepeated = kTarget.family == Family::kRdna3;
  static constexpr int kDepth = kRepeated ? N : N * kGroups;

  Vector<T, N> a, b;
  Vector<Sum<T>, kSums> sums;

  static constexpr int row_of(int group, int i) {
    return kRepeated || kSame<T, double> ? i * kGroups + group : group * kSums + i;
  }

  static Sum<T> value(T element) {
    if constexpr (kSame<T, bf16>) return std::bit_cast<float>(uint32_t{element} << 16);
    if constexpr (kSame<T, f16>) return from_f16(element);
    return element;
  }

  static void combine(auto lane) {
    Sum<T> left[16][kDepth];
    Vector<Sum<T>, 16> right[kDepth], rows[16];
    for (int l = 0; l < kTarget.wave; ++l) {
      for (int j = 0; j < N; ++j) {
        const int depth = kRepeated ? j : l / 16 * N + j;
        left[l % 16][depth] = value(lane(l).a[j]);
        right[depth][l % 16] = value(lane(l).b[j]);
      }
      for (int i = 0; i < kSums; ++i) rows[row_of(l / 16, i)][l % 16] = lane(l).sums[i];
    }
    // RDNA 3 promises nothing unless both halves of the wave bring the same operands.
    for (int l = 0; kRepeated && l < 16; ++l) {
      if (std::memcmp(&lane(l), &lane(l + 16), offsetof(Product, sums)) != 0) left[l][0] = NAN;
    }
    for (int row = 0; row < 16; ++row) {
      for (int depth = 0; depth < kDepth; ++depth) rows[row] += right[depth] * left[row][depth];
    }
    for (int l = 0; l < kTarget.wave; ++l) {
      for (int i = 0; i < kSums; ++i) lane(l).sums[i] = rows[row_of(l / 16, i)][l % 16];
    }
  }
};

template <class T, int N>
Vector<Sum<T>, 4> mfma(Vector<T, N> a, Vector<T, N> b, Vector<Sum<T>, 4> sums) {
  return together(Product<T, N>{a, b, sums}).sums;
}

template <class T, int N>
Vector<float, 8> wmma(Vector<T, N> a, Vector<T, N> b, Vector<float, 8> sums) {
  return together(Product<T, N>{a, b, sums}).sums;
}

}  // namespace rocd::impl::gpu
