"""NumPy's arrays."""

from typing import Any

import numpy

from ._producer import Producer


def _admit_to_old_numpy(name: str, array: Any, written: bool) -> Any:
    return array if written or array.flags.writeable else array.copy()


class NumpyProducer(Producer):
    if numpy.lib.NumpyVersion(numpy.__version__) < "2.1.0":  # It exports no read-only array.
        admit = staticmethod(_admit_to_old_numpy)
    copy = numpy.ndarray.copy

    @staticmethod
    def namespace(first: Any) -> Any:
        return numpy

    @staticmethod
    def empty(first: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        return numpy.empty(shape, first.dtype if dtype is None else dtype)

    @staticmethod
    def full(first: Any, shape: tuple[int, ...], dtype: Any, value: float) -> Any:
        return numpy.full(shape, value, first.dtype if dtype is None else dtype)
