"""A stand-in for the little of a ROCm PyTorch that a call on its GPU tensors touches."""

import sys
from types import SimpleNamespace as Namespace

import device_array

float32, uint8 = device_array.float32, device_array.uint8
current_streams = {}  # By device.
allocations = []


class Tensor(device_array.DeviceArray):
    is_cuda, requires_grad, version = True, False, 0

    def get_device(self):
        return self.device

    def is_neg(self):
        return False

    def new_empty(self, shape, dtype):
        allocations.append(Tensor(shape, self.device, dtype=dtype))
        return allocations[-1]


def _increment_version(tensor):
    tensor.version += 1


def _is_capturing():
    return any(stream.is_capturing() for stream in current_streams.values())


to_dlpack = Tensor.__dlpack__
version = Namespace(hip="7.0")
autograd = Namespace(
    graph=Namespace(increment_version=_increment_version), forward_ad=Namespace(_current_level=-1)
)
cuda = Namespace(is_current_stream_capturing=_is_capturing)
_C = Namespace(
    _cuda_getCurrentRawStream=lambda device: current_streams[device].handle.value,
    _get_deterministic_algorithms=lambda: False,
)


def install():
    assert "torch" not in sys.modules
    sys.modules["torch"] = sys.modules[__name__]
