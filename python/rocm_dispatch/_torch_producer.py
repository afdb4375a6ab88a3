"""PyTorch's tensors: a call is on its current stream, and has its threads and allocator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ._errors import InvalidArgumentError, OutOfMemoryError, UnsupportedError
from ._producer import Producer, not_exportable, on_nvidia_gpu
from ._torch_threads import cpu_context

if TYPE_CHECKING:
    from ._native import Call

_forward_ad = torch.autograd.forward_ad


def in_forward_mode() -> bool:
    """Whether tangents are being computed, by forward_ad or at any depth of torch.func."""
    return _forward_ad._current_level >= 0


def _current_stream(name: str, tensor: Tensor) -> int:
    # A ROCm build of PyTorch calls its GPUs "cuda" too.
    if torch.version.hip is None:
        raise on_nvidia_gpu(name)
    return torch._C._cuda_getCurrentRawStream(tensor.get_device())


class TorchProducer(Producer):
    note_write = staticmethod(torch.autograd.graph.increment_version)

    @staticmethod
    def begin(name: str, first: Tensor, stream: int | None) -> tuple[int | None, int | None, bool]:
        if stream is not None:
            # PyTorch's allocator would reuse the tensors' memory while that stream still needs it.
            raise InvalidArgumentError(
                "for PyTorch's tensors, use torch.cuda.stream(), not stream="
            )
        deterministic = torch._C._get_deterministic_algorithms()
        if first.is_cuda:
            return None, _current_stream(name, first), deterministic
        return cpu_context(), None, deterministic

    @staticmethod
    def join(name: str, tensor: Tensor, stream: int) -> bool:
        if tensor.is_cuda and (own := _current_stream(name, tensor)) != stream:
            raise InvalidArgumentError(
                f"{name} is PyTorch's, so the call must be on its current stream; pass stream={own}"
            )
        return torch._C._get_deterministic_algorithms()

    @staticmethod
    def admit(name: str, tensor: Tensor, written: bool) -> Tensor:
        if tensor.requires_grad and torch.is_grad_enabled():
            raise InvalidArgumentError(
                f"{name} requires a gradient, which this function would not give it; "
                "use rocm_dispatch.torch, or torch.no_grad()"
            )
        if _forward_ad._current_level >= 0 and _forward_ad.unpack_dual(tensor).tangent is not None:
            raise UnsupportedError(
                f"{name} has a tangent; forward-mode differentiation would lose it"
            )
        if not tensor.is_neg():  # DLPack would lose the pending negation.
            return tensor
        if written:
            raise InvalidArgumentError(f"{name} is an output, but is a negated view")
        return tensor.clone()

    @staticmethod
    def copy(tensor: Tensor) -> Tensor:
        return tensor.clone(memory_format=torch.contiguous_format)

    @staticmethod
    def capsule(name: str, array: Tensor, stream: int) -> object:
        try:
            # Tensor.__dlpack__ spends microseconds on ordering streams, and ours is PyTorch's own.
            return torch.to_dlpack(array)  # type: ignore[attr-defined, unused-ignore]
        except (BufferError, RuntimeError) as error:
            raise not_exportable(name, error) from error

    @staticmethod
    def namespace(first: Tensor) -> Any:
        return torch

    @staticmethod
    def empty(first: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        if dtype is None and shape:  # PyTorch parses this form in half the time.
            return first.new_empty(*shape)
        return first.new_empty(shape, dtype=dtype)

    @staticmethod
    def full(first: Tensor, shape: tuple[int, ...], dtype: Any, value: float) -> Tensor:
        return first.new_full(shape, value, dtype=dtype)

    @staticmethod
    def launch(call: Call, first: Tensor) -> None:
        # A graph's own pool lives as long as it does, and no other work shares it.
        if not torch.cuda.is_current_stream_capturing():
            try:
                return call.launch_as_is()
            except OutOfMemoryError:
                pass  # PyTorch's cache may hold all that is free.
        call.forbid_scratch()
        if size := call.prepare()[1]:
            call.use_workspace(first.new_empty((size,), dtype=torch.uint8))
        call.launch_as_is()
