"""Products with dense experts that may be trained."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .._weights import Checkpoint, matmul_quantized
from ._linear import gemm_operator
from ._operator import define, operands


def as_int32(experts: Tensor) -> Tensor:
    """topk gives int64. What does not fit stays out of range."""
    return experts.clamp(-2, 2**31 - 1).int() if experts.dtype == torch.int64 else experts


def each_expert(experts: Tensor) -> Iterator[tuple[int, tuple[Tensor, ...]]]:
    """Those that were picked, and where. It waits for a GPU."""
    for expert in experts.unique().tolist():
        if expert != -1:
            yield expert, torch.where(experts == expert)


def _rows_of(x: Tensor, picks: tuple[Tensor, ...]) -> Tensor:
    return x[picks[: x.dim() - 1]]


def _product(x: Tensor, weight: Tensor, experts: Tensor) -> Tensor:
    if weight.stride(2) == 1:
        dense = Checkpoint("dense", tuple(weight.shape), weight)
        return matmul_quantized(x, dense, None, experts)
    # That call would first transpose every expert, picked or not.
    out = x.new_zeros(*experts.shape, weight.shape[1])
    for expert, picks in each_expert(experts):
        out[picks] = gemm_operator(_rows_of(x, picks), weight[expert].T, None)
    return out


def _weight_gradient(dout: Tensor, x: Tensor, weight: Tensor, experts: Tensor) -> Tensor:
    gradient = torch.zeros_like(weight)
    for expert, picks in each_expert(experts):
        gradient[expert] = gemm_operator(dout[picks].T, _rows_of(x, picks), None)
    return gradient


def _backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, experts = ctx.saved_tensors
    dx = dweight = None
    if ctx.needs_input_grad[0]:
        dx = _operator(dout, weight.mT, experts)
        dx = dx.sum(1) if x.dim() == 2 else dx
    if ctx.needs_input_grad[1]:
        dweight = _gradient_operator(dout, x, weight, experts)
    return dx, dweight, None


_operator = define(
    "matmul_experts",
    "(Tensor x, Tensor weight, Tensor experts) -> Tensor",
    run=_product,
    allocate=lambda x, weight, experts: x.new_empty(*experts.shape, weight.shape[1]),
    save=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    backward=_backward,
)
_gradient_operator = define(
    "matmul_experts_backward",
    "(Tensor dout, Tensor x, Tensor weight, Tensor experts) -> Tensor",
    run=_weight_gradient,
    allocate=lambda dout, x, weight, experts: torch.empty_like(weight),
)


def matmul_experts(x: Tensor, weight: Tensor, experts: Tensor) -> Tensor:
    """As `matmul_quantized`, for a `weight` (E, N, K) that gets a gradient."""
    out: Tensor = _operator(*operands(x, weight), as_int32(experts))
    return out
