"""A linear layer over `gemm`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import _native
from .._errors import InvalidArgumentError
from .._gemm import gemm
from ._operator import define, operands, runs_directly


def _allocate(a: Tensor, b: Tensor, c: Tensor | None) -> Tensor:
    return a.new_empty(
        *torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
    )


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    a, b, _ = inputs
    ctx.save_for_backward(b if a.requires_grad else None, a if b.requires_grad else None)
    ctx.b_is_transposed = b.stride(-2) == 1


def _backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
    """Autograd itself sums a gradient over the dimensions that were broadcast."""
    b, a = ctx.saved_tensors
    da = None if b is None else gemm_operator(dout, b.mT, None)
    if a is None:
        db = None
    elif ctx.b_is_transposed:  # A gradient laid out like its weight is kept without a copy.
        db = gemm_operator(dout.mT, a, None).mT
    else:
        db = gemm_operator(a.mT, dout, None)
    return da, db, dout if ctx.needs_input_grad[2] else None


gemm_operator = define(
    "gemm",
    "(Tensor a, Tensor b, Tensor? c) -> Tensor",
    run=gemm,
    allocate=_allocate,
    save=_save,
    backward=_backward,
)


def on_rows(product: Callable[..., Tensor], x: Tensor, *more: Any) -> Tensor:
    """Applies a product that takes a matrix to (..., K)."""
    if x.dim() == 2:
        return product(x, *more)
    out = product(x.unsqueeze(0) if x.dim() == 1 else x.flatten(0, -2), *more)
    return out.view(*x.shape[:-1], out.shape[1])


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch.nn.functional.linear, for a weight of two dimensions."""
    if runs_directly(input, weight, bias):
        return _native.linear(input, weight, bias)
    input, weight, bias = operands(input, weight, bias)
    return on_rows(gemm_operator, input, weight.t(), bias)


def change_class(layer: nn.Module, new: type[nn.Module]) -> None:
    """In place, so that its parent and its hooks keep it."""
    layer.__class__ = new
    if "_old_forward" in vars(layer):  # Accelerate's hook calls this.
        layer._old_forward = new.forward.__get__(layer)


def align_parameters(layer: nn.Module) -> None:
    """A safetensors file may start one at any byte, and each call would then copy it."""
    for parameter in layer.parameters():
        if parameter.data_ptr() % parameter.itemsize != 0:
            parameter.data = parameter.data.clone()


class Linear(nn.Linear):
    """torch.nn.Linear, with its products computed by this library."""

    @classmethod
    def from_linear(cls, layer: nn.Linear) -> Linear:
        """Shares the parameters, so weights that were tied stay so."""
        if not layer.weight.is_floating_point():
            raise InvalidArgumentError(f"the weights of {type(layer).__name__} are not dense")
        result = cls(layer.in_features, layer.out_features, False, torch.device("meta"))
        result.weight, result.bias = layer.weight, layer.bias
        align_parameters(result)
        return result.train(layer.training)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
