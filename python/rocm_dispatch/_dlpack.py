"""Borrows the DLTensor inside a DLPack capsule, which the C ABI takes as it is.

The capsule is left unconsumed, so it keeps the array alive and releases it when it is collected.
"""

import ctypes
from math import prod

from . import _abi
from ._errors import InvalidArgumentError

DEVICE_CUDA = 2
VERSION = (1, 0)

_READ_ONLY = 1
_IS_COPY = 2


class _VersionedHeader(ctypes.Structure):
    """What precedes the DLTensor in a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


_HEADER_BYTES = ctypes.sizeof(_VersionedHeader)

# Prototypes of our own, since those of ctypes.pythonapi are shared with the whole process.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def unversioned_address(capsule: object) -> int:
    address: int = _capsule_pointer(capsule, b"dltensor")
    return address


def tensor_address(name: str, capsule: object, written: bool) -> int:
    if _capsule_name(capsule) != b"dltensor_versioned":
        return unversioned_address(capsule)
    address: int = _capsule_pointer(capsule, b"dltensor_versioned")
    header = _VersionedHeader.from_address(address)
    if header.major != VERSION[0]:
        raise InvalidArgumentError(f"{name} has DLPack version {header.major}, not {VERSION[0]}")
    if written and header.flags & (_READ_ONLY | _IS_COPY):
        state = "read-only" if header.flags & _READ_ONLY else "exported only as a copy"
        raise InvalidArgumentError(f"{name} is an output, but the array is {state}")
    return address + _HEADER_BYTES


def shape_and_strides(tensor: _abi.rocd_tensor) -> tuple[list[int], list[int]]:
    shape = tensor.shape[: tensor.ndim]
    if tensor.strides:
        return shape, tensor.strides[: tensor.ndim]
    return shape, [prod(shape[d + 1 :]) for d in range(tensor.ndim)]
