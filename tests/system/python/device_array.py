"""A small producer of DLPack on a GPU, and what the tests need of the HIP runtime under it."""

import array
import contextlib
import ctypes
import functools
import math
import os
import sys
from ctypes import CFUNCTYPE, POINTER, byref, c_int, c_int32, c_int64, c_uint32, c_uint64, c_void_p


class Device(ctypes.Structure):
    _fields_ = (("type", c_int32), ("id", c_int32))


class Tensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device", Device), ("ndim", c_int32), ("dtype", ctypes.c_uint8 * 4)),
        *(("shape", POINTER(c_int64)), ("strides", c_void_p), ("byte_offset", c_uint64)),
    )


ROCM = 10
HOST = Device(1)
float32, int32, uint8 = "f", "i", "B"
DTYPES = {float32: (2, 32, 1), int32: (0, 32, 1), uint8: (1, 8, 1)}  # Code, bits and lanes.
library = ctypes.CDLL(f"{os.environ['ROCM_DISPATCH_LIBRARY']}/librocm_dispatch.so.1")
library.rocd_last_error.restype = ctypes.c_char_p
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
every_array = []
library.rocd_copy.argtypes = [c_void_p, *[c_void_p, Device] * 2, c_uint64, c_void_p]


def check(status):
    assert status == 0, library.rocd_last_error()


def gpu(ordinal):
    return Device(ROCM, ordinal)


@functools.cache
def hip():
    """The runtime that the library has loaded."""
    with open("/proc/self/maps") as maps:
        return ctypes.CDLL(next(line.split()[-1] for line in maps if "libamdhip64" in line))


class Stream:
    def __init__(self, ordinal):
        self.ordinal, self.handle = ordinal, c_void_p()
        check(library.rocd_stream_create(None, gpu(ordinal), byref(self.handle)))

    def synchronize(self):
        check(library.rocd_synchronize(None, gpu(self.ordinal), self.handle))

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
        self._bytes = c_uint64(math.prod(shape) * DTYPES[dtype][1] // 8)
        self._memory = c_void_p()
        check(library.rocd_malloc(None, gpu(device), self._bytes, byref(self._memory)))
        self.tensor = Tensor(self._memory, gpu(device), len(shape), DTYPES[dtype], self._sizes)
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
        check(library.rocd_copy(None, *ends, self._bytes, stream.handle))
        stream.synchronize()

    def __dlpack_device__(self):
        return ROCM, self.device

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor", None)

    def __array_namespace__(self):
        return sys.modules[__name__]


class VersionedTensor(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), ("unused", c_void_p * 3), ("tensor", Tensor))


class ExchangeApi(ctypes.Structure):
    _fields_ = (
        *(("version", c_uint32 * 2), ("older", c_void_p), ("allocate", c_void_p)),
        ("export", CFUNCTYPE(c_int, ctypes.py_object, POINTER(c_void_p))),
        ("unused", c_void_p * 2),
        ("current_stream", CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))),
    )


class ExchangedArray(DeviceArray):
    """It also has the C exchange API, behind a table of a version to come."""

    current_stream = None

    def _export(self, out):
        self.versioned = VersionedTensor((1, 3), tensor=self.tensor)
        out[0] = ctypes.addressof(self.versioned)
        return 0

    @staticmethod
    def _get_stream(device_type, device_id, out):
        out[0] = ExchangedArray.current_stream
        return 0

    _api = ExchangeApi((1, 3))
    _api.export = type(_api.export)(_export)
    _api.current_stream = type(_api.current_stream)(_get_stream)
    _newer = ExchangeApi((2, 0), ctypes.addressof(_api))
    _name = b"dlpack_exchange_api"
    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(_newer), _name, None)


copy_stream = functools.cache(Stream)


def empty(shape, dtype, device):
    return DeviceArray(shape, device, dtype=dtype)


def full(shape, value, dtype, device):
    return DeviceArray(shape, device, [value] * math.prod(shape), dtype)
