"""A small producer of DLPack on a GPU, and what the tests need of the HIP runtime under it."""

import array
import contextlib
import ctypes
import functools
import math
import sys
from ctypes import byref, c_int64, c_uint64, c_void_p

from rocm_dispatch import _abi
from rocm_dispatch._library import check, library

HOST = _abi.rocd_device(_abi.ROCD_DEVICE_CPU)
float32, int32, uint8 = "f", "i", "B"
INT, UINT, FLOAT = range(3)  # DLPack's codes.
DTYPES = {
    float32: _abi.rocd_dtype(FLOAT, 32, 1),
    int32: _abi.rocd_dtype(INT, 32, 1),
    uint8: _abi.rocd_dtype(UINT, 8, 1),
}
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
every_array = []
library().rocd_copy.argtypes = [c_void_p, *[c_void_p, _abi.rocd_device] * 2, c_uint64, c_void_p]


def gpu(ordinal):
    return _abi.rocd_device(_abi.ROCD_DEVICE_ROCM, ordinal)


@functools.cache
def hip():
    """The runtime that the library has loaded."""
    with open("/proc/self/maps") as maps:
        return ctypes.CDLL(next(line.split()[-1] for line in maps if "libamdhip64" in line))


class Stream:
    def __init__(self, ordinal):
        self.ordinal, self.handle = ordinal, c_void_p()
        check(library().rocd_stream_create(None, gpu(ordinal), byref(self.handle)))

    def synchronize(self):
        check(library().rocd_synchronize(None, gpu(self.ordinal), self.handle))

    def is_capturing(self):
        status = ctypes.c_int()
        assert hip().hipStreamIsCapturing(self.handle, byref(status)) == 0
        return status.value != 0

    @contextlib.contextmanager
    def capture(self):
        """Yields a function that replays what was captured, and waits for it."""
        graph, executable = c_void_p(), c_void_p()

        def replay():
            assert hip().hipGraphLaunch(executable, self.handle) == 0
            self.synchronize()

        assert hip().hipStreamBeginCapture(self.handle, 0) == 0
        try:
            yield replay
        finally:
            assert hip().hipStreamEndCapture(self.handle, byref(graph)) == 0
        assert hip().hipGraphInstantiate(byref(executable), graph, None, None, c_uint64(0)) == 0


class DeviceArray:
    """Dense. None is ever freed, so its capsules need no deleter."""

    def __init__(self, shape, device, values=None, dtype=float32):
        self.shape, self.device, self.dtype = tuple(shape), device, dtype
        every_array.append(self)
        self.streams = []  # On which it has been asked for.
        self._sizes = (c_int64 * len(shape))(*shape)
        self._bytes = c_uint64(math.prod(shape) * DTYPES[dtype].bits // 8)
        self._memory = c_void_p()
        check(library().rocd_malloc(None, gpu(device), self._bytes, byref(self._memory)))
        self.tensor = _abi.rocd_tensor(
            self._memory, gpu(device), len(shape), DTYPES[dtype], self._sizes
        )
        if values is not None:
            self.write(values)

    def write(self, values):
        host = array.array(self.dtype, values)
        self._copy(self._memory, gpu(self.device), host.buffer_info()[0], HOST)

    def read(self):
        host = array.array(self.dtype, bytes(self._bytes.value))
        self._copy(host.buffer_info()[0], HOST, self._memory, gpu(self.device))
        return host.tolist()

    def _copy(self, *ends):
        """On a stream of its own, which waits for no other."""
        stream = copy_stream(self.device)
        check(library().rocd_copy(None, *ends, self._bytes, stream.handle))
        stream.synchronize()

    def __dlpack_device__(self):
        return _abi.ROCD_DEVICE_ROCM, self.device

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor", None)

    def __array_namespace__(self):
        return sys.modules[__name__]


copy_stream = functools.cache(Stream)


def empty(shape, dtype, device):
    return DeviceArray(shape, device, dtype=dtype)


def full(shape, value, dtype, device):
    return DeviceArray(shape, device, [value] * math.prod(shape), dtype)
