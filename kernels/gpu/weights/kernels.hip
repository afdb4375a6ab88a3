#include "gpu/weights/skinny.hpp"
#include "gpu/weights/square.hpp"

namespace rocd::impl::gpu {

template <Kernel kKernel, rocd_type kType>
using QuantizedRows = SkinnyProduct<Element<kType>, quantized_shape(kKernel, kType, kTarget)>;
template <Kernel kKernel, rocd_type kType>
using QuantizedSquare = SquareProduct<Element<kType>, quantized_shape(kKernel, kType, kTarget)>;

ROCD_GPU_weights(ROCD_GPU_DEFINE)

}  // namespace rocd::impl::gpu
