#include "gpu/four_bit/convert.hpp"
#include "gpu/four_bit/matmul.hpp"

namespace rocd::impl::gpu {

template <Kernel kKernel, rocd_type kType>
using Matvec = Matvec4Bit<Element<kType>>;

template <Kernel kKernel, rocd_type kType>
using QuantizedGemm = Gemm<Element<kType>, gemm_shape(kKernel), QuantizedReader>;

ROCD_GPU_four_bit(ROCD_GPU_DEFINE)

}  // namespace rocd::impl::gpu
