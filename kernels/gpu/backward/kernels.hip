#include "gpu/backward/backward.hpp"
#include "gpu/backward/passes.hpp"

namespace rocd::impl::gpu {

template <Kernel kKernel, rocd_type kType>
using Backward = AttentionBackward<Element<kType>, backward_shape(kKernel, kType, kTarget)>;

ROCD_GPU_backward(ROCD_GPU_DEFINE)

}  // namespace rocd::impl::gpu
