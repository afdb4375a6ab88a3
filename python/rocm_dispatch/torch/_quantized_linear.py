"""A linear layer, or a set of experts, whose weights stay in a checkpoint's format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import InvalidArgumentError
from .._weights import Checkpoint, Weights, dequantize, import_weights, matmul_quantized
from ._linear import gemm_operator, on_rows
from ._operator import define, operands
from ._stored_weights import read_checkpoint

_WEIGHTS = "Tensor data, str format, SymInt[] shape, int layout, int group_size"
_MOST_DENSE_VALUES = 1 << 24


def _weights(
    data: Tensor, format: str, shape: list[int], layout: int, group_size: int
) -> Weights[Tensor]:
    return Weights(format, tuple(shape), data, layout, group_size)


def _times_weights(dout: Tensor, weights: Weights[Tensor], expert: int) -> Tensor:
    """dout @ W in f32, with a bounded piece of W dense at a time."""
    n, k = weights.shape[-2:]
    step = max(_MOST_DENSE_VALUES // max(k, 1), 1)
    total = dout.new_zeros(dout.shape[0], k, dtype=torch.float32)
    for first in range(0, n, step):
        last = min(first + step, n)
        piece = dequantize(weights, dout.dtype, rows=range(expert * n + first, expert * n + last))
        total += gemm_operator(dout[:, first:last], piece, None)
    return total


def _input_gradient(dout: Tensor, experts: Tensor | None, shared: bool, *stored: Any) -> Tensor:
    """With experts it waits for a GPU, to learn which were picked."""
    weights = _weights(*stored)
    if experts is None:
        return _times_weights(dout, weights, 0).to(dout.dtype)
    total = dout.new_zeros(*experts.shape, weights.shape[-1], dtype=torch.float32)
    for expert in experts.unique().tolist():
        if expert >= 0:
            picked = experts == expert
            total[picked] = _times_weights(dout[picked], weights, expert)
    return (total.sum(1) if shared else total).to(dout.dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, _, experts, data, *ctx.format = inputs
    ctx.save_for_backward(experts, data)
    ctx.shared = x.dim() == 2


def _backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
    experts, data = ctx.saved_tensors
    dx = dbias = None
    if ctx.needs_input_grad[0]:
        dx = _gradient_operator(dout, experts, ctx.shared, data, *ctx.format)
    if ctx.needs_input_grad[1] and experts is None:
        dbias = dout.sum(0)
    elif ctx.needs_input_grad[1]:
        # Row 0 takes the picks of -1.
        sums = dout.new_zeros(ctx.format[1][0] + 1, dout.shape[-1], dtype=torch.float32)
        dbias = sums.index_add(0, experts.flatten() + 1, dout.flatten(0, 1).float())[1:]
    return dx, dbias, *[None] * (len(ctx.needs_input_grad) - 2)


def _allocate(x: Tensor, bias: Tensor | None, experts: Tensor | None, *stored: Any) -> Tensor:
    rows = x.shape[:1] if experts is None else experts.shape
    return x.new_empty(*rows, _weights(*stored).shape[-2])


_matmul_operator = define(
    "matmul_quantized",
    f"(Tensor x, Tensor? bias, Tensor? experts, {_WEIGHTS}) -> Tensor",
    run=lambda x, bias, experts, *stored: matmul_quantized(x, _weights(*stored), bias, experts),
    allocate=_allocate,
    save=_save,
    backward=_backward,
)
_gradient_operator = define(
    "matmul_quantized_backward",
    f"(Tensor dout, Tensor? experts, bool shared, {_WEIGHTS}) -> Tensor",
    run=_input_gradient,
    allocate=lambda dout, experts, shared, *stored: dout.new_empty(
        *dout.shape[: 1 if shared else 2], _weights(*stored).shape[-1]
    ),
)


class QuantizedLinear(nn.Module):
    """x @ W.T + bias, with W frozen as it was imported. The input and the bias get gradients.

    It computes in the input's type. With experts, `forward` also takes those of each row, as
    `matmul_quantized` does. Its state dict loads into a layer made from a checkpoint of its kind.
    """

    weight: nn.Parameter
    bias: nn.Parameter | None

    def __init__(
        self, weights: Weights[Tensor] | Checkpoint[Tensor], bias: Tensor | None = None
    ) -> None:
        super().__init__()
        if isinstance(weights, Checkpoint):
            weights = import_weights(weights)
        self.format, self.shape = weights.format, tuple(weights.shape)
        self.layout, self.group_size = weights.layout, weights.group_size
        self.out_features, self.in_features = self.shape[-2:]
        if bias is not None and tuple(bias.shape) != self.shape[:-1]:
            raise InvalidArgumentError(
                f"bias has shape {tuple(bias.shape)}; it must be {self.shape[:-1]}"
            )
        self.weight = nn.Parameter(weights.data, requires_grad=False)
        self.register_parameter(
            "bias", bias if bias is None or isinstance(bias, nn.Parameter) else nn.Parameter(bias)
        )

    @classmethod
    def from_checkpoint(
        cls,
        format: str,
        tensors: Mapping[str, Tensor],
        prefix: str = "",
        *,
        shape: tuple[int, ...] | None = None,
        group_size: int | None = None,
        scale_block: tuple[int, int] | None = None,
    ) -> QuantizedLinear:
        """From the tensors whose names are `prefix` and then the format's own, such as `qweight`.

        The sizes follow from the tensors, but for the shape of GGUF's types, NF4 and FP4.
        """
        own = {name[len(prefix) :]: tensors[name] for name in tensors if name.startswith(prefix)}
        return cls(read_checkpoint(format, own, shape, group_size, scale_block), own.get("bias"))

    @property
    def weights(self) -> Weights[Tensor]:
        return Weights(self.format, self.shape, self.weight.data, self.layout, self.group_size)

    def forward(self, input: Tensor, experts: Tensor | None = None) -> Tensor:
        input, bias = operands(input, self.bias)
        if bias is not None:
            bias = bias.to(input.dtype)
        stored = self.weight, self.format, list(self.shape), self.layout, self.group_size
        if experts is None:
            return on_rows(_matmul_operator, input, bias, None, *stored)
        if experts.dtype == torch.int64:
            # As topk gives them. What does not fit stays out of range.
            experts = experts.clamp(-2, 2**31 - 1).to(torch.int32)
        result: Tensor = _matmul_operator(input, bias, experts, *stored)
        return result

    def get_extra_state(self) -> Tensor:
        """What the bytes mean: weights of two formats can have as many."""
        return torch.tensor([self.layout, self.group_size, *self.shape], device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """It was compared before the weights were replaced."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        own = self.get_extra_state().tolist()
        stored = state_dict.get(f"{prefix}_extra_state")
        if stored is None or stored.tolist() == own:
            super()._load_from_state_dict(state_dict, prefix, *rest)
        else:
            rest[-1].append(
                f"{prefix}weight is of another format or size: its layout, group size and shape "
                f"are {stored.tolist()}, but this {self.format} layer's are {own}"
            )

    def extra_repr(self) -> str:
        return f"shape={self.shape}, format={self.format}, bias={self.bias is not None}"
