"""One call into the library: its arrays, results, stream and options."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from ctypes import Structure, addressof, sizeof
from math import prod
from typing import Any, Protocol, TypedDict, TypeVar

from . import _abi, _dlpack
from ._errors import (
    InvalidArgumentError,
    NoDeviceError,
    NotPreparedError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._library import check, library


class Array(Protocol):
    """A NumPy array, a PyTorch tensor, or another producer of DLPack."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __dlpack_device__(self) -> tuple[int, int]: ...


ArrayT = TypeVar("ArrayT", bound=Array)
ResultT = TypeVar("ResultT")

_REFUSALS = (
    InvalidArgumentError,
    UnsupportedError,
    NoDeviceError,
    OutOfMemoryError,
    NotPreparedError,
)


class CallOptions(TypedDict, total=False):
    """Keywords that every operation takes."""

    provider: str | None
    """Only this provider may serve."""
    deterministic: bool
    """The same bits on every run."""
    stream: int | None
    """A hipStream_t. Not for PyTorch's tensors, which use its current stream."""
    workspace: Array | None
    """Dense memory to use instead of the library's scratch. `prepare` reports the size."""
    no_scratch: bool
    """Never use the library's scratch."""


class Call:
    """For any producer of DLPack. NumPy and PyTorch have subclasses.

    The first argument's class makes the call and its results. Each operand's own class borrows it.
    """

    context: int | None = None
    stream: int | None = None
    options: _abi.rocd_call_options | None = None

    # Set by `run`.
    operation: int
    args: Structure

    def __init__(self, name: str, first: Any, class_for: Callable[[type], type[Call]]) -> None:
        self.class_for = class_for
        self.first_name = name
        self.first = first
        self.inputs: dict[str, int] = {}  # Addresses of DLTensors.
        self.borrowed: list[object] = []  # Whatever an address points into.
        self.write_notices: list[Callable[[], None]] = []  # For owners that track changes.

    def configure(
        self,
        *,
        provider: str | None = None,
        deterministic: bool = False,
        stream: int | None = None,
        workspace: Array | None = None,
        no_scratch: bool = False,
    ) -> None:
        if stream is not None:
            self.use_stream(stream)
        options = self.require_options()
        if provider is not None:
            options.provider = provider.encode()
        if deterministic:
            options.flags |= _abi.ROCD_CALL_DETERMINISTIC
        if no_scratch:
            options.flags |= _abi.ROCD_CALL_NO_SCRATCH
        if workspace is not None:
            self.use_workspace(workspace)

    def require_options(self) -> _abi.rocd_call_options:
        if self.options is None:
            self.options = _abi.rocd_call_options(sizeof(_abi.rocd_call_options))
        return self.options

    def use_stream(self, stream: int) -> None:
        self.stream = stream

    def use_workspace(self, workspace: Array) -> None:
        tensor = _abi.rocd_tensor.from_address(self.export("workspace", workspace, True))
        device = _abi.rocd_tensor.from_address(self.export(self.first_name, self.first)).device
        shape, strides = _dlpack.shape_and_strides(tensor)
        dense = len(shape) == 1 and (strides == [1] or shape[0] <= 1)
        if not dense or bytes(tensor.device) != bytes(device):
            raise InvalidArgumentError(
                f"workspace must be one dense row, on the device of {self.first_name}"
            )
        options = self.require_options()
        options.workspace = (tensor.data or 0) + tensor.byte_offset
        options.workspace_bytes = prod(shape) * tensor.dtype.bits // 8

    def input(self, name: str, array: Array) -> int:
        address = self.inputs[name] = self.export(name, array)
        return address

    def output(self, name: str, array: Array) -> int:
        return self.export(name, array, True)

    def export(self, name: str, array: Any, written: bool = False) -> int:
        """Returns the address of a DLTensor that lasts as long as this call."""
        array_type: type = type(array)
        return self.class_for(array_type).borrow(self, name, array, written)

    @staticmethod
    def borrow(call: Call, name: str, array: Any, written: bool) -> int:
        if not hasattr(array, "__dlpack_device__"):
            raise TypeError(f"{name} must be an array with DLPack, not {type(array).__name__}")
        try:
            device_type = array.__dlpack_device__()[0]
            if device_type == _dlpack.DEVICE_CUDA:
                raise on_nvidia_gpu(name)
            # The producer makes this stream wait for its own work on the array.
            stream = (call.stream or 0) if device_type == _abi.ROCD_DEVICE_ROCM else None
            try:
                capsule = array.__dlpack__(stream=stream, max_version=_dlpack.VERSION)
            except TypeError:
                capsule = array.__dlpack__(stream=stream)
        except BufferError as error:
            raise not_exportable(name, error) from error
        call.borrowed.append(capsule)
        return _dlpack.tensor_address(name, capsule, written)

    def keep(self, struct: Structure) -> int:
        self.borrowed.append(struct)
        return addressof(struct)

    def namespace(self) -> Any:
        """The module that has the first argument's dtypes."""
        if not hasattr(self.first, "__array_namespace__"):
            raise InvalidArgumentError(
                f"cannot allocate a result for {type(self.first).__name__}, which has no "
                "__array_namespace__; pass the outputs as arguments"
            )
        return self.first.__array_namespace__()

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        return self.namespace().empty(tuple(shape), dtype=dtype, device=self.first.device)

    def full(self, shape: Sequence[int], dtype: Any, value: float) -> Any:
        return self.namespace().full(tuple(shape), value, dtype=dtype, device=self.first.device)

    def run(self, operation: int, args: Structure) -> None:
        self.operation = operation
        self.args = args
        if self.options is not None:
            args.options = addressof(self.options)
        if _intercepting.get():
            raise _Intercepted(self)
        self.write_with(self.launch, _REFUSALS)

    def write_with(
        self, action: Callable[[], ResultT], refusals: tuple[type[Exception], ...]
    ) -> ResultT:
        """Tells the outputs' owners that they changed, unless `action` raises one of `refusals`."""
        try:
            return action()
        except refusals:
            self.write_notices.clear()
            raise
        finally:
            for notify in self.write_notices:
                notify()

    def launch(self) -> None:
        status = _entry_point(self.operation)(self.context, addressof(self.args), self.stream)
        if status:
            check(status)

    def prepare(self) -> _abi.rocd_plan:
        plan = _abi.rocd_plan(sizeof(_abi.rocd_plan))
        check(
            library().rocd_prepare(
                self.context, self.operation, addressof(self.args), self.stream, addressof(plan)
            )
        )
        return plan


def on_nvidia_gpu(name: str) -> UnsupportedError:
    return UnsupportedError(f"{name} is on an NVIDIA GPU; rocm_dispatch runs on AMD GPUs and CPUs")


def not_exportable(name: str, error: Exception) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} cannot be shared through DLPack: {error}")


@functools.cache
def _entry_point(operation: int) -> Callable[[int | None, int, int | None], int]:
    entry: Callable[..., int] = getattr(library(), f"rocd_{_abi.OPERATION_NAMES[operation]}")
    return entry


class _Intercepted(BaseException):
    def __init__(self, call: Call) -> None:
        self.call = call


_intercepting = ContextVar("intercepting", default=False)


def intercept(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Call:
    """Runs `function` up to its first call into the library, and returns that call unmade."""
    token = _intercepting.set(True)
    try:
        function(*args, **kwargs)
    except _Intercepted as intercepted:
        return intercepted.call
    finally:
        _intercepting.reset(token)
    name = getattr(function, "__name__", type(function).__name__)
    raise InvalidArgumentError(f"{name} made no call to rocm_dispatch")
