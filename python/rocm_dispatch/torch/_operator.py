"""What the operators in torch.ops.rocm_dispatch share."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import _C, Tensor
from torch.compiler import is_compiling

from .. import _native
from .._errors import InvalidArgumentError, UnsupportedError
from .._torch_producer import in_forward_mode

_ORDINARY = (Tensor, torch.nn.Parameter)
# What keeps an operand from the direct path, without and with gradients enabled.
_FLAWS = (Tensor.is_neg,), (Tensor.is_neg, operator.attrgetter("requires_grad"))


def _refuse_forward_mode() -> None:
    # PyTorch would drop a custom operator's tangents without a word. Those of an outer transform
    # cannot be seen on the operands.
    if in_forward_mode():
        raise UnsupportedError(
            "forward-mode differentiation (forward_ad, torch.func.jvp, jacfwd, hessian) "
            "is not supported"
        )


def _in_func_grad() -> bool:
    transforms = torch._C._functorch.get_interpreter_stack() or ()
    return any(each.key() == torch._C._functorch.TransformType.Grad for each in transforms)


# As torch.compiler.assume_constant_result does, but that takes seconds to import the compiler.
_in_func_grad._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _is_watched() -> bool:
    """By a compiler, a transform or a tracer."""
    return bool(
        is_compiling()
        or _C._len_torch_dispatch_stack()
        or _C._are_functorch_transforms_active()
        or _C._is_torch_function_mode_enabled()
        or _C._is_tracing()
    )


def _needs_dispatcher(args: tuple[Any, ...]) -> bool:
    if _is_watched():
        return True
    differentiating = torch.is_grad_enabled()
    for arg in args:
        if type(arg) in _ORDINARY:
            if arg.is_meta or (differentiating and arg.requires_grad):
                return True
            if _C._functorch.is_legacy_batchedtensor(arg):  # From is_grads_batched=True.
                return True
        elif isinstance(arg, Tensor):
            return True
    return False


def runs_directly(*operands: Tensor | None) -> bool:
    """Whether a call may skip its operator and go to the extension, in a fraction of the time."""
    if _is_watched() or _C._is_any_autocast_enabled() or in_forward_mode():
        return False
    return _native.are_plain(operands, _ORDINARY, _FLAWS[_C.is_grad_enabled()])


def define(
    name: str,
    schema: str,
    *,
    run: Callable[..., Any],
    allocate: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    save: Callable[..., None] | None = None,
) -> Callable[..., Any]:
    """Registers an operator, and returns a function that calls it.

    `allocate` makes its results without computing them.
    """

    def kernel(*args: Any) -> Any:
        _refuse_forward_mode()  # A traced or compiled graph does not pass through `call`.
        return run(*args)

    def fake(*args: Any) -> Any:
        # One meta operand brings a call here, and the rest must not get unwritten memory back.
        first, *rest = (arg for arg in args if isinstance(arg, Tensor))
        for other in rest:
            if other.device != first.device and (other.dim() > 0 or other.is_meta):
                raise InvalidArgumentError(
                    f"{name} has operands on {first.device} and {other.device}"
                )
        return allocate(*args)

    qualified = f"rocm_dispatch::{name}"
    # A compiler must not change the operands' layouts, which decide those of the results.
    strides = getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)
    torch.library.define(qualified, schema, tags=(strides, torch.Tag.pt2_compliant_tag))
    torch.library.impl(qualified, "default", kernel)
    torch.library.register_fake(qualified, fake)
    if backward is not None:
        torch.library.register_autograd(qualified, backward, setup_context=save)
    registered = getattr(torch.ops.rocm_dispatch, name).default

    def call(*args: Any) -> Any:
        _refuse_forward_mode()
        # The trip through the dispatcher would double the cost of a small call.
        if not _needs_dispatcher(args):
            return run(*args)
        if _in_func_grad():
            raise UnsupportedError(
                "torch.func.grad, vjp and jacrev are not supported; use torch.autograd.grad"
            )
        return registered(*args)

    return call


def operands(*tensors: Tensor | None) -> tuple[Any, ...]:
    """Applies autocast as PyTorch does to its own products, and refuses what would go wrong."""
    device = ""
    for tensor in tensors:
        if tensor is None:
            continue
        if tensor.is_nested:
            raise UnsupportedError("nested tensors are not supported; pack the sequences instead")
        device = device or ("cuda" if tensor.is_cuda else "cpu")
    if not torch.is_autocast_enabled(device):
        return tensors
    dtype = torch.get_autocast_dtype(device)
    eligible = (torch.float32, torch.float16, torch.bfloat16)
    return tuple(t.to(dtype) if t is not None and t.dtype in eligible else t for t in tensors)
