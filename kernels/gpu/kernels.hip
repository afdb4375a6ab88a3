// Defines each of the entry points.
#include "gpu/attention.hpp"
#include "gpu/attention_finish.hpp"
#include "gpu/backward.hpp"
#include "gpu/backward_passes.hpp"
#include "gpu/convert_4bit.hpp"
#include "gpu/copy_matrix.hpp"
#include "gpu/matmul_4bit.hpp"

namespace rocd::impl::gpu {

template <class Implementation>
struct Is {
  using type = Implementation;
};

template <Kernel kKernel, rocd_type kType>
constexpr auto implementation() {
  using T = Element<kType>;
  if constexpr (kKernel == Kernel::kAttentionCombine) {
    return Is<AttentionCombine>{};
  } else if constexpr (kKernel == Kernel::kBackwardSetup) {
    return Is<BackwardSetup>{};
  } else if constexpr (kKernel == Kernel::kBackwardCombine) {
    return Is<BackwardCombine>{};
  } else if constexpr (kKernel == Kernel::kLargeQueries || kKernel == Kernel::kLargeKeys) {
    return Is<BackwardLargeRows<kKernel == Kernel::kLargeKeys ? kKeys : kQueries>>{};
  } else if constexpr (kKernel == Kernel::kBackward64 || kKernel == Kernel::kBackward128 ||
                       kKernel == Kernel::kBackward256) {
    return Is<AttentionBackward<T, backward_shape(kKernel, kType, kTarget)>>{};
  } else if constexpr (kKernel == Kernel::kGemm || kKernel == Kernel::kGemmSkinny) {
    return Is<Gemm<T, gemm_shape(kKernel), DenseReader>>{};
  } else if constexpr (kKernel == Kernel::kGemmReduce) {
    return Is<GemmReduce>{};
  } else if constexpr (kKernel == Kernel::kCopyMatrix) {
    return Is<CopyMatrix>{};
  } else if constexpr (kKernel == Kernel::kQuantize) {
    return Is<Quantize>{};
  } else if constexpr (kKernel == Kernel::kDequantize) {
    return Is<Dequantize>{};
  } else if constexpr (kKernel == Kernel::kMatvec4Bit) {
    return Is<Matvec4Bit<T>>{};
  } else if constexpr (kKernel == Kernel::kMatmul4Bit || kKernel == Kernel::kMatmul4BitSkinny) {
    return Is<Gemm<T, gemm_shape(kKernel), QuantizedReader>>{};
  } else {
    return Is<Attention<T, attention_shape(kKernel, kType, kTarget)>>{};
  }
}

#define ROCD_GPU_DEFINE(name, kernel, element_type)                                   \
  using name##_type = decltype(implementation<Kernel::kernel, element_type>())::type; \
  static_assert(name##_type::kThreads <= kMostThreads);                               \
  ROCD_GPU_ENTRY(name, name##_type)
ROCD_GPU_ENTRY_POINTS(ROCD_GPU_DEFINE)

#ifdef __HIP__
extern "C" __attribute__((constant, used))
const Interface rocd_gpu_interface = {kInterfaceVersion, kTarget};
#endif

}  // namespace rocd::impl::gpu
