"""A call on NumPy's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy

from ._call import Call

_EXPORTS_READ_ONLY = numpy.lib.NumpyVersion(numpy.__version__) >= "2.1.0"


class NumpyCall(Call):
    @staticmethod
    def borrow(call: Call, name: str, array: Any, written: bool) -> int:
        if not written:
            flags = array.flags
            forwards = flags.c_contiguous or min(array.strides) >= 0
            if not (forwards and flags.aligned and (_EXPORTS_READ_ONLY or flags.writeable)):
                array = array.copy()
        return Call.borrow(call, name, array, written)

    def namespace(self) -> Any:
        return numpy

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        return numpy.empty(shape, dtype)

    def full(self, shape: Sequence[int], dtype: Any, value: float) -> Any:
        return numpy.full(shape, value, dtype)
