"""What the extension needs to know about the package that an array is from."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import InvalidArgumentError, UnsupportedError

if TYPE_CHECKING:
    from ._native import Call

_CUDA, _ROCM = 2, 10  # DLPack's types of device.


class Producer:
    """For any producer of DLPack. It is never instantiated: NumPy and PyTorch have subclasses.

    The first argument's producer sets a call up and makes its results. Each operand's own lends it.
    """

    begin: Callable[[str, Any, int | None], tuple[int | None, int | None, bool]] | None = None
    """Given the first argument and `stream=`: the context, the stream, and `deterministic`."""
    join: Callable[[str, Any, int], bool] | None = None
    """Checks an operand against the stream of another producer's call. Gives `deterministic`."""
    admit: Callable[[str, Any, bool], Any] | None = None
    """Checks an operand, given whether it is written, and returns the array to use."""
    copy: Callable[[Any], Any] | None = None
    """A dense copy of an input that the library cannot take as it is."""
    note_write: Callable[[Any], None] | None = None
    launch: Callable[[Call, Any], None] | None = None
    """Makes a call on a GPU that was given no workspace."""

    @staticmethod
    def capsule(name: str, array: Any, stream: int) -> object:
        """For an array whose type has no C exchange API, or cannot use it."""
        try:
            device_type = array.__dlpack_device__()[0]
            if device_type == _CUDA:
                raise on_nvidia_gpu(name)
            # The producer makes this stream wait for its own work on the array.
            waiting = stream if device_type == _ROCM else None
            try:
                return array.__dlpack__(stream=waiting, max_version=(1, 0))
            except TypeError:
                return array.__dlpack__(stream=waiting)
        except BufferError as error:
            raise not_exportable(name, error) from error

    @staticmethod
    def namespace(first: Any) -> Any:
        """The module that has its dtypes."""
        if not hasattr(first, "__array_namespace__"):
            raise InvalidArgumentError(
                f"cannot allocate a result for {type(first).__name__}, which has no "
                "__array_namespace__; pass the outputs as arguments"
            )
        return first.__array_namespace__()

    @staticmethod
    def empty(first: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        """A `dtype` of None is that of `first`."""
        dtype = first.dtype if dtype is None else dtype
        return Producer.namespace(first).empty(shape, dtype=dtype, device=first.device)

    @staticmethod
    def full(first: Any, shape: tuple[int, ...], dtype: Any, value: float) -> Any:
        dtype = first.dtype if dtype is None else dtype
        return Producer.namespace(first).full(shape, value, dtype=dtype, device=first.device)


def on_nvidia_gpu(name: str) -> UnsupportedError:
    return UnsupportedError(f"{name} is on an NVIDIA GPU; rocm_dispatch runs on AMD GPUs and CPUs")


def not_exportable(name: str, error: Exception) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} cannot be shared through DLPack: {error}")
