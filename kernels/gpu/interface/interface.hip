#include "gpu/core/amdgcn.hpp"

extern "C" __attribute__((constant, used)) const rocd::impl::gpu::Interface rocd_gpu_interface = {
    rocd::impl::gpu::kInterfaceVersion, rocd::impl::gpu::kTarget};
