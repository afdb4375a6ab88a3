"""NF4 and FP4 products as PyTorch operators, on one tensor of codes and then f32 scales."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._four_bit import Quantized, dequantize_4bit, matmul_4bit
from ._linear import gemm_operator
from ._operator import define

_WEIGHTS = "Tensor packed, SymInt[] shape, str format, int blocksize"


def _padding(code_bytes: int) -> int:
    return -code_bytes % 16


def joined_size(count: int, blocksize: int) -> int:
    code_bytes = (count + 1) // 2
    return code_bytes + _padding(code_bytes) + 4 * -(-count // blocksize)


def join(weights: Quantized[Tensor]) -> Tensor:
    gap = weights.packed.new_zeros(_padding(len(weights.packed)))
    return torch.cat((weights.packed, gap, weights.absmax.view(torch.uint8)))


def joined(packed: Tensor, shape: list[int], format: str, blocksize: int) -> Quantized[Any]:
    """Without `absmax`, the extension finds the scales at the end of `packed`."""
    return Quantized(packed, None, (shape[0], shape[1]), format, blocksize)


def split(weights: Quantized[Any], dtype: torch.dtype) -> Quantized[Tensor]:
    code_bytes = (weights.shape[0] * weights.shape[1] + 1) // 2
    scales = weights.packed[code_bytes + _padding(code_bytes) :].view(torch.float32)
    return replace(weights, packed=weights.packed[:code_bytes], absmax=scales, dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[2])
    ctx.format = inputs[3:]


def _backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
    dx = None
    if ctx.needs_input_grad[0]:
        weights = _dequantize_operator(dout.dtype, *ctx.saved_tensors, *ctx.format)
        dx = gemm_operator(dout, weights, None)
    dbias = dout.sum(0) if ctx.needs_input_grad[1] else None
    return dx, dbias, *[None] * (len(ctx.needs_input_grad) - 2)


matmul_operator = define(
    "matmul_4bit",
    f"(Tensor x, Tensor? bias, {_WEIGHTS}) -> Tensor",
    run=lambda x, bias, *weights: matmul_4bit(x, joined(*weights), bias),
    allocate=lambda x, bias, packed, shape, *rest: x.new_empty(x.shape[0], shape[0]),
    save=_save,
    backward=_backward,
)
_dequantize_operator = define(
    "dequantize_4bit",
    f"(ScalarType dtype, {_WEIGHTS}) -> Tensor",
    run=lambda dtype, *weights: dequantize_4bit(split(joined(*weights), dtype)),
    allocate=lambda dtype, packed, shape, *rest: packed.new_empty(shape, dtype=dtype),
)
