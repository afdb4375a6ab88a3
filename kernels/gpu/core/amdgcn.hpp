// The hardware's primitives: the only file that names compiler built-ins for AMD GPUs.
#pragma once

#include "gpu/core/types.hpp"

#define ROCD_INLINE __attribute__((device, always_inline)) inline

// Arguments are read where they are used, through the segment pointer: a by-value copy would be
// loaded whole on entry and held in scalar registers. Asking for two waves per SIMD keeps a kernel
// within 256 registers, so that CDNA's sums stay in ordinary ones.
#define ROCD_GPU_ENTRY(name, Kernel)                                                               \
  extern "C" __attribute__((global, amdgpu_waves_per_eu(kLeastWaves<Kernel>),                      \
                            amdgpu_flat_work_group_size(Kernel::kThreads, Kernel::kThreads))) void \
  name(Kernel::Arguments) {                                                                        \
    __attribute__((shared)) Kernel::Shared shared;                                                 \
    enter<Kernel>(*(const Kernel::Arguments*)__builtin_amdgcn_kernarg_segment_ptr(), shared);      \
  }

namespace rocd::impl::gpu {

// The build takes it from src/platform/archs.def.
inline constexpr Family kFamily = Family::ROCD_GPU_FAMILY;

#if defined(__GFX9__)
inline constexpr Target kTarget = {kFamily, 64};
#else
inline constexpr Target kTarget = {kFamily, 32};
#endif

/// A workgroup with more than half of LDS is alone on its compute unit. gfx950 has 160 KiB.
template <class Kernel>
inline constexpr int kLeastWaves =
    kFamily == Family::kCdna4 ||
            (kFamily == Family::kCdna2 && sizeof(typename Kernel::Shared) <= 32768)
        ? 2
        : 1;

// Older compilers work out address spaces before they break a kernel's objects into values, and so
// miss that the pointers in them are global. Inlined last, the kernel has been broken up by then.
template <class Kernel>
#if __clang_major__ >= 22
__attribute__((always_inline))
#endif
__attribute__((device)) inline void enter(const typename Kernel::Arguments& arguments,
                                          typename Kernel::Shared& shared) {
  Kernel::run(arguments, shared);
}

ROCD_INLINE int thread_index() { return static_cast<int>(__builtin_amdgcn_workitem_id_x()); }

ROCD_INLINE Index3 launched_block() {
  return {__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(),
          __builtin_amdgcn_workgroup_id_z()};
}

/// Orders LDS only, so loads from memory stay in flight across it.
ROCD_INLINE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  // The fence implies this wait, but clang 22 can drop it at the head of a loop.
#if defined(__GFX12__)
  asm volatile("s_wait_dscnt 0x0");
#else
  asm volatile("s_waitcnt lgkmcnt(0)");
#endif
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

ROCD_INLINE void wave_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront", "local");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront", "local");
}

/// A value that all lanes share, moved to a scalar register.
template <class T>
ROCD_INLINE T uniform(T value) {
  static_assert(sizeof(T) == 4);
  return __builtin_amdgcn_readfirstlane(value);
}

/// A bit for each lane.
ROCD_INLINE uint64_t lanes_where(bool condition) {
  if constexpr (kTarget.wave == 32) return __builtin_amdgcn_ballot_w32(condition);
  return __builtin_amdgcn_ballot_w64(condition);
}

/// Of memory that this kernel does not write. Where all lanes agree it is a scalar load, and
/// waiting for it leaves the other loads in flight.
ROCD_INLINE uint64_t load_constant(const void* from) {
  return *(const __attribute__((address_space(4))) uint64_t*)from;
}

/// The value of lane (address / 4) % wave. Like all that follow, it needs every lane active.
ROCD_INLINE uint32_t read_lane(uint32_t address, uint32_t value) {
  return __builtin_amdgcn_ds_bpermute(address, value);
}

/// The value of lane ^ 16, on waves of 32.
ROCD_INLINE uint32_t read_other_half(uint32_t value) {
#if defined(__GFX9__)
  return read_lane((thread_index() ^ 16) * 4, value);
#else
  return __builtin_amdgcn_permlanex16(value, value, 0x76543210, 0xfedcba98, false, true);
#endif
}

ROCD_INLINE float exp2(float value) { return __builtin_amdgcn_exp2f(value); }
ROCD_INLINE float log2(float value) { return __builtin_amdgcn_logf(value); }
ROCD_INLINE float approximate_reciprocal(float value) { return __builtin_amdgcn_rcpf(value); }

/// Passes over a NaN.
ROCD_INLINE float largest(float a, float b) { return __builtin_fmaxf(a, b); }

/// Makes the compiler produce a value exactly here and forget how. What leads to it can be neither
/// delayed nor fused with what follows, and what follows cannot be hoisted out of a loop.
template <class T>
ROCD_INLINE T pinned(T value) {
  asm volatile("" : "+v"(value));
  return value;
}

/// Makes the compiler forget how a value came about, and nothing else.
ROCD_INLINE uint32_t opaque(uint32_t value) {
  asm("" : "+v"(value));
  return value;
}

#if __clang_major__ >= 22
ROCD_INLINE float in_scalar_register(float value) { return value; }
template <class T>
ROCD_INLINE const T& in_vector_registers(const T& object) {
  return object;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
#else
/// For a value that all lanes share. Older compilers may give it a vector register, and spill.
ROCD_INLINE float in_scalar_register(float value) {
  return __builtin_bit_cast(float, uniform(__builtin_bit_cast(int, value)));
}
/// Each lane loads the members for itself. Older compilers reserve scratch when too many are
/// scalar.
template <class T>
ROCD_INLINE const T& in_vector_registers(const T& object) {
  return (&object)[opaque(0)];
}
#endif

/// No instruction is scheduled across this, which bounds how many loads are hoisted at once.
ROCD_INLINE void keep_order() { __builtin_amdgcn_sched_barrier(0); }

/// The same, but vector and scalar arithmetic may cross.
ROCD_INLINE void keep_reads_and_products_in_order() { __builtin_amdgcn_sched_barrier(0x406); }

/// The low (0) or high (1) halves of two words, with that of `first` in the low half.
ROCD_INLINE uint32_t join_halves(uint32_t first, uint32_t second, int half) {
  return __builtin_amdgcn_perm(second, first, half == 0 ? 0x05040100 : 0x07060302);
}

ROCD_INLINE float from_f16(f16 value) { return value; }
ROCD_INLINE bf16 to_bf16(float value) {
  return __builtin_bit_cast(bf16, static_cast<__bf16>(value));
}

ROCD_INLINE float dot2(Vector<f16, 2> a, Vector<f16, 2> b, float sum) {
#if __has_builtin(__builtin_amdgcn_fdot2)
  return __builtin_amdgcn_fdot2(a, b, sum, false);
#else
  return __builtin_fmaf(a[1], b[1], __builtin_fmaf(a[0], b[0], sum));
#endif
}

/// A 16 x 16 product on CDNA. Each of the four groups of 16 lanes brings N steps of the depth.
template <class T, int N>
ROCD_INLINE Vector<Sum<T>, 4> mfma(Vector<T, N> a, Vector<T, N> b, Vector<Sum<T>, 4> sums) {
  if constexpr (kSame<T, double>) {
    return __builtin_amdgcn_mfma_f64_16x16x4f64(a[0], b[0], sums, 0, 0, 0);
  } else if constexpr (kSame<T, float>) {
    return __builtin_amdgcn_mfma_f32_16x16x4f32(a[0], b[0], sums, 0, 0, 0);
  } else if constexpr (N == 2) {
    return __builtin_amdgcn_mfma_f32_16x16x8bf16(a, b, sums, 0, 0, 0);
  } else if constexpr (N == 4 && kSame<T, f16>) {
    return __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0);
  } else if constexpr (N == 4) {
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, sums, 0, 0, 0);
#if __has_builtin(__builtin_amdgcn_mfma_f32_16x16x32_f16)
  } else if constexpr (kSame<T, f16>) {
    return __builtin_amdgcn_mfma_f32_16x16x32_f16(a, b, sums, 0, 0, 0);
  } else {
    using Brains = Vector<__bf16, N>;
    return __builtin_amdgcn_mfma_f32_16x16x32_bf16(__builtin_bit_cast(Brains, a),
                                                   __builtin_bit_cast(Brains, b), sums, 0, 0, 0);
#endif
  }
}

/// A 16 x 16 x 16 product on RDNA. With N = 16 (RDNA 3) both halves of the wave hold the whole
/// depth; with N = 8 (RDNA 4) each holds half.
template <class T, int N>
ROCD_INLINE Vector<float, 8> wmma(Vector<T, N> a, Vector<T, N> b, Vector<float, 8> sums) {
  if constexpr (N == 16 && kSame<T, f16>) {
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, sums);
  } else if constexpr (N == 16) {
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, sums);
  } else if constexpr (kSame<T, f16>) {
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, sums);
  } else {
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, sums);
  }
}

}  // namespace rocd::impl::gpu
