"""Serves aten::scaled_dot_product_attention, so that it does not matter how it was imported."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from .._errors import Error
from ._sdpa import scaled_dot_product_attention
from ._takeover import device_keys, report_fallback

NAME = "scaled_dot_product_attention"
_KINDS = (Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor)
_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_WIDEST_HEAD = 576
# No real GPU has timed this library against PyTorch's fused kernels, so there they stay.
_KEEPS_FUSED_KERNELS = ("cuda",)


def _has_fused_kernel(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        choice = torch._fused_sdp_choice(*args, **kwargs)
    except RuntimeError:  # The program allows only kernels that cannot serve it.
        return False
    return bool(choice != torch._C._SDPBackend.MATH.value)


def _reason_to_decline(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    """Also what the library would refuse, since a compiled graph could no longer fall back."""
    query, _, value = args[:3]
    for tensor in args[:4]:
        if tensor is not None and type(tensor) not in _KINDS:
            return f"an operand is a {type(tensor).__name__}"
    if query.dtype not in _TYPES:
        return f"its type is {query.dtype}"
    if not query.dtype == args[1].dtype == value.dtype:
        return "its operands differ in type"
    if min(query.dim(), value.dim()) < 2 or not (
        0 < query.shape[-1] <= _WIDEST_HEAD and 0 < value.shape[-1] <= _WIDEST_HEAD
    ):
        return f"its head size is not from 1 to {_WIDEST_HEAD}"
    if len(args) > 4 and args[4] and args[3] is not None and args[3].requires_grad:
        return "its mask cannot have a gradient with dropout"
    if torch.compiler.is_exporting() or torch._C._get_tracing_state():
        return "an exported graph must run without this package"
    if not (torch._C._get_flash_sdp_enabled() or torch._C._get_mem_efficient_sdp_enabled()):
        return "the program chose another backend"
    if query.device.type in _KEEPS_FUSED_KERNELS and _has_fused_kernel(args, kwargs):
        return "PyTorch has a fused kernel for it"
    return None


def _kernel(*args: Any, **kwargs: Any) -> Any:
    reason = _reason_to_decline(args, kwargs)
    if reason is None:
        try:
            return scaled_dot_product_attention(*args, **kwargs)
        except Error as error:
            reason = str(error)
    report_fallback(NAME, reason)
    return torch.ops.aten.scaled_dot_product_attention.default.decompose(*args, **kwargs)


def serve_sdpa() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    # Inference mode skips the autograd key.
    for key in device_keys():
        library.impl(NAME, _kernel, key)
        library.impl(NAME, _kernel, f"Autograd{key}")
    return library
