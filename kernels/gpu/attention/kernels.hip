#include "gpu/attention/finish.hpp"
#include "gpu/attention/forward.hpp"

namespace rocd::impl::gpu {

template <Kernel kKernel, rocd_type kType>
using Forward = Attention<Element<kType>, attention_shape(kKernel, kType, kTarget)>;

ROCD_GPU_attention(ROCD_GPU_DEFINE)

}  // namespace rocd::impl::gpu
