#include "gpu/gemm/copy_matrix.hpp"
#include "gpu/gemm/gemm.hpp"

namespace rocd::impl::gpu {

template <Kernel kKernel, rocd_type kType>
using DenseGemm = Gemm<Element<kType>, gemm_shape(kKernel, kType, kTarget), DenseReader>;

ROCD_GPU_gemm(ROCD_GPU_DEFINE)

}  // namespace rocd::impl::gpu
