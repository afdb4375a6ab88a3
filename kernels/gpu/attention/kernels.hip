#include "gpu/attention/finish.hpp"
#include "gpu/attention/forward.hpp"
#include "gpu/attention/latent.hpp"

namespace rocd::impl::gpu {

template <Kernel kKernel, rocd_type kType>
using Forward = Attention<Element<kType>, attention_shape(kKernel, kType, kTarget)>;

template <Kernel kKernel, rocd_type kType>
using Latent = LatentAttention<Element<kType>, attention_shape(kKernel, kType, kTarget)>;

ROCD_GPU_attention(ROCD_GPU_DEFINE)

}  // namespace rocd::impl::gpu
