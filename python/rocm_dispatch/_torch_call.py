"""A call on PyTorch's tensors: on its current stream, and with its threads and allocator."""

from collections.abc import Callable, Sequence
from ctypes import addressof
from typing import Any

import torch

from . import _abi, _dlpack
from ._call import Call, not_exportable, on_nvidia_gpu
from ._errors import InvalidArgumentError, OutOfMemoryError, UnsupportedError
from ._torch_threads import cpu_context


def is_misaligned(tensor: torch.Tensor) -> bool:
    """Weights that are mapped from a safetensors file may start at any byte."""
    return tensor.data_ptr() % tensor.itemsize != 0


def in_forward_mode() -> bool:
    """Whether tangents are being computed, by forward_ad or at any depth of torch.func."""
    return torch.autograd.forward_ad._current_level >= 0


def _current_stream(name: str, tensor: torch.Tensor) -> int:
    # A ROCm build of PyTorch calls its GPUs "cuda" too.
    if torch.version.hip is None:
        raise on_nvidia_gpu(name)
    stream: int = torch.cuda.current_stream(tensor.device).cuda_stream
    return stream


def _refuse_derivatives(name: str, tensor: torch.Tensor) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise InvalidArgumentError(
            f"{name} requires a gradient, which this function would not give it; "
            "use rocm_dispatch.torch, or torch.no_grad()"
        )
    if in_forward_mode() and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise UnsupportedError(f"{name} has a tangent; forward-mode differentiation would lose it")


def _follow_pytorch(call: Call, name: str, tensor: torch.Tensor) -> None:
    """For a tensor in a call whose first argument is of another kind."""
    if tensor.is_cuda and (stream := _current_stream(name, tensor)) != (call.stream or 0):
        raise InvalidArgumentError(
            f"{name} is PyTorch's, so the call must be on its current stream; pass stream={stream}"
        )
    _follow_determinism(call)


def _follow_determinism(call: Call) -> None:
    if torch.are_deterministic_algorithms_enabled():
        call.require_options().flags |= _abi.ROCD_CALL_DETERMINISTIC


class TorchCall(Call):
    def __init__(
        self, name: str, first: torch.Tensor, class_for: Callable[[type], type[Call]]
    ) -> None:
        Call.__init__(self, name, first, class_for)
        if first.is_cuda:
            self.stream = _current_stream(name, first)
        else:
            self.context = cpu_context()
        _follow_determinism(self)

    def use_stream(self, stream: int) -> None:
        # PyTorch's allocator would reuse the tensors' memory while that stream still needs it.
        raise InvalidArgumentError("for PyTorch's tensors, use torch.cuda.stream(), not stream=")

    @staticmethod
    def borrow(call: Call, name: str, array: Any, written: bool) -> int:
        if not isinstance(call, TorchCall):
            _follow_pytorch(call, name, array)
        _refuse_derivatives(name, array)
        negated = array.is_neg()  # DLPack would lose the pending negation.
        if negated and written:
            raise InvalidArgumentError(f"{name} is an output, but is a negated view")
        try:
            if negated or (not written and is_misaligned(array)):
                array = array.clone()
            # Tensor.__dlpack__ spends microseconds on ordering streams, and ours is PyTorch's own.
            capsule = torch.to_dlpack(array)  # type: ignore[attr-defined, unused-ignore]
        except (BufferError, RuntimeError) as error:
            raise not_exportable(name, error) from error
        if written:
            call.write_notices.append(lambda: torch.autograd.graph.increment_version(array))
        call.borrowed.append(capsule)
        return _dlpack.unversioned_address(capsule)

    def namespace(self) -> Any:
        return torch

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        return self.first.new_empty(shape, dtype=dtype)

    def full(self, shape: Sequence[int], dtype: Any, value: float) -> Any:
        return self.first.new_full(shape, value, dtype=dtype)

    def launch(self) -> None:
        if self.stream is None or (self.options is not None and self.options.workspace):
            Call.launch(self)
        elif torch.cuda.is_current_stream_capturing():
            # The graph's own pool lives as long as it does, and no other work shares it.
            self._launch_with_workspace()
        else:
            try:
                Call.launch(self)
            except OutOfMemoryError:
                self._launch_with_workspace()  # PyTorch's cache may hold all that is free.

    def _launch_with_workspace(self) -> None:
        options = self.require_options()
        options.flags |= _abi.ROCD_CALL_NO_SCRATCH
        self.args.options = addressof(options)
        if size := self.prepare().workspace_bytes:
            self.use_workspace(self.empty((size,), torch.uint8))
        Call.launch(self)
