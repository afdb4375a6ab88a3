"""The types that the functions share."""

from __future__ import annotations

from typing import Any, Protocol, TypedDict, TypeVar


class Array(Protocol):
    """A NumPy array, a PyTorch tensor, or another producer of DLPack."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __dlpack_device__(self) -> tuple[int, int]: ...


ArrayT = TypeVar("ArrayT", bound=Array)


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
