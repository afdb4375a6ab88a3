// The GPU kernels, over the model of the hardware.
#include "gpu/kernels.hip"
