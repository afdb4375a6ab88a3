"""A stand-in for the little of a ROCm PyTorch that a call on its GPU tensors touches."""

import sys
from types import SimpleNamespace as Namespace

import device_array

float32, uint8 = device_array.float32, device_array.uint8
current_streams = {}  # By device.
allocations = []


class Tensor(device_array.DeviceArray):
    is_cuda, requires_grad, itemsize = True, False, 1

    def data_ptr(self):
        return self.tensor.data

    def is_neg(self):
        return False

    def new_empty(self, shape, dtype):
        allocations.append(Tensor(shape, self.device, dtype=dtype))
        return allocations[-1]


def are_deterministic_algorithms_enabled():
    return False


def _is_capturing():
    return any(stream.is_capturing() for stream in current_streams.values())


to_dlpack = Tensor.__dlpack__
version = Namespace(hip="7.0")
autograd = Namespace(
    graph=Namespace(increment_version=lambda tensor: None), forward_ad=Namespace(_current_level=-1)
)
cuda = Namespace(
    current_stream=lambda device: Namespace(cuda_stream=current_streams[device].handle.value),
    is_current_stream_capturing=_is_capturing,
)


def install():
    assert "torch" not in sys.modules
    sys.modules["torch"] = sys.modules[__name__]
