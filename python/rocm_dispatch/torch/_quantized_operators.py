"""Products with imported weights, and their rows, as PyTorch operators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._weights import ImportedWeights, dequantize, matmul_quantized
from ._experts import each_expert
from ._linear import gemm_operator
from ._operator import define

_TILE_ROWS = 16
_WEIGHTS = "Tensor data, str format, SymInt[] shape, int layout, int group_size"
_MOST_DENSE_VALUES = 1 << 24


def _weights(
    data: Tensor, format: str, shape: list[int], layout: int, group_size: int
) -> ImportedWeights[Tensor]:
    return ImportedWeights(format, tuple(shape), data, layout, group_size)


def _times_weights(dout: Tensor, weights: ImportedWeights[Tensor], expert: int) -> Tensor:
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
    weights = _weights(*stored)
    if experts is None:
        return _times_weights(dout, weights, 0).to(dout.dtype)
    total = dout.new_zeros(*experts.shape, weights.shape[-1], dtype=torch.float32)
    for expert, picks in each_expert(experts):
        total[picks] = _times_weights(dout[picks], weights, expert)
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


matmul_operator = define(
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


def _rows(ids: Tensor, dtype: torch.dtype, *stored: Any) -> Tensor:
    """Each row's tile is gathered and decoded, so that the host need not know the ids."""
    weights = _weights(*stored)
    n, k = weights.shape
    tiles = weights.data.view(-(-n // _TILE_ROWS), -1)
    flat = ids.flatten().long()
    flat = flat.where(flat < n, -1)  # The last tile's padding is out of range too.
    out = tiles.new_empty(len(flat), k, dtype=dtype)
    step = max(_MOST_DENSE_VALUES // (_TILE_ROWS * k), 1)
    for first in range(0, len(flat), step):
        some = flat[first : first + step]
        data = tiles.index_select(0, some // _TILE_ROWS).flatten()
        decoded = dequantize(replace(weights, shape=(len(some) * _TILE_ROWS, k), data=data), dtype)
        starts = torch.arange(0, len(decoded), _TILE_ROWS, device=ids.device)
        out[first : first + step] = decoded[starts + some % _TILE_ROWS]
    return out.view(*ids.shape, k)


rows_operator = define(
    "embedding_quantized",
    f"(Tensor ids, ScalarType dtype, {_WEIGHTS}) -> Tensor",
    run=_rows,
    allocate=lambda ids, dtype, *stored: ids.new_empty(
        *ids.shape, _weights(*stored).shape[-1], dtype=dtype
    ),
)
