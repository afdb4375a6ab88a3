#include "gpu/four_bit/convert.hpp"
#include "gpu/four_bit/matmul.hpp"
#include "gpu/four_bit/skinny.hpp"

namespace rocd::impl::gpu {

template <Kernel kKernel, rocd_type kType>
using Matvec = Matvec4Bit<Element<kType>>;

template <Kernel kKernel, rocd_type kType>
using QuantizedGemm =
    Choose<kKernel == Kernel::kMatmul4BitSkinny && kTarget.has_matrix_cores(kType),
           Skinny4Bit<Element<kType>, gemm_shape(kKernel, kType, kTarget)>,
           Gemm<Element<kType>, gemm_shape(kKernel, kType, kTarget), QuantizedReader>>;

ROCD_GPU_four_bit(ROCD_GPU_DEFINE)

}  // namespace rocd::impl::gpu
