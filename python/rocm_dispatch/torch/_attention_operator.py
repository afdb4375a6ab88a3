"""Attention as PyTorch operators, forward and backward."""

from __future__ import annotations

from ctypes import c_int64
from typing import Any

import torch
from torch import Tensor

from .._attention import AttentionOptions, Dropout, attention, attention_backward
from .._errors import UnsupportedError
from ._linear import gemm_operator
from ._operator import define

_OPTIONS = "Tensor? bias, Tensor? seed, float dropout, str causal, float? scale"


def _empty_like(tensor: Tensor, head_size: int) -> Tensor:
    """Keeps (B, S, H, D) storage, to which a model usually goes back."""
    batch, heads, rows, _ = tensor.shape
    if tensor.stride(1) < tensor.stride(2):
        strides = rows * heads * head_size, head_size, heads * head_size, 1
        return tensor.new_empty_strided((batch, heads, rows, head_size), strides)
    return tensor.new_empty((batch, heads, rows, head_size))


def _options(
    bias: Tensor | None, dropout: Dropout | None, causal: str, scale: float | None
) -> AttentionOptions:
    if bias is not None and bias.dtype == torch.bool:
        return {"mask": bias, "dropout": dropout, "causal": causal, "scale": scale}
    return {"bias": bias, "dropout": dropout, "causal": causal, "scale": scale}


def _allocate(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, seed: Tensor | None, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    """The mask's id is a tensor so that it passes through a compiled graph like any other."""
    lse = q.new_empty(q.shape[:-1], dtype=torch.float32)
    mask_id = q.new_empty(0, dtype=torch.int64) if seed is None else torch.empty_like(seed)
    return _empty_like(q, v.shape[-1]), lse, mask_id


def _forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    seed: Tensor | None,
    probability: float,
    causal: str,
    scale: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    if seed is not None and q.is_cuda and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("dropout cannot be captured: every replay would draw the same mask")
    out, lse, mask_id = _allocate(q, k, v, bias, seed)
    dropout = None if seed is None else Dropout(probability, int(seed))
    attention(q, k, v, out=out, lse=lse, **_options(bias, dropout, causal, scale))
    if dropout is not None:
        mask_id.fill_(c_int64(dropout.mask_id).value)
    return out, lse, mask_id


def _allocate_gradients(
    dout: Tensor,
    out: Tensor,
    lse: Tensor,
    mask_id: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *_: object,
) -> tuple[Tensor, ...]:
    return tuple(_empty_like(tensor, tensor.shape[-1]) for tensor in (q, k, v))


def _gradients(
    dout: Tensor,
    out: Tensor,
    lse: Tensor,
    mask_id: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    seed: Tensor | None,
    probability: float,
    causal: str,
    scale: float | None,
) -> tuple[Tensor, ...]:
    dq, dk, dv = _allocate_gradients(dout, out, lse, mask_id, q, k, v)
    dropout = None if seed is None else Dropout(probability, int(seed), mask_id=int(mask_id))
    # The provider that drew the mask may not take other strides, and no other can stand in.
    if dout.stride() != out.stride() and (dropout is not None or dout.stride(-1) != 1):
        dout = torch.empty_like(out).copy_(dout)
    options = _options(bias, dropout, causal, scale)
    return attention_backward(dout, q, k, v, out, lse, dq=dq, dk=dk, dv=dv, **options)


def _refuse_second_derivative(ctx: Any, *gradients: Tensor) -> None:
    raise UnsupportedError("attention has no second derivative in rocm_dispatch")


def _bias_gradient(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, causal: str, scale: float | None
) -> Tensor:
    """The kernels never hold all the scores, so these are worked out again, in f32."""
    group = q.shape[1] // max(k.shape[1], 1)
    k, v = (tensor.float().repeat_interleave(group, 1) for tensor in (k, v))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    scores = gemm_operator(q.float() * scale, k.mT, bias.float())
    if causal:
        rows, keys = scores.shape[-2:]
        hidden = scores.new_ones((rows, keys), dtype=torch.bool)
        diagonal = 1 if causal == "top_left" else 1 + keys - rows
        scores = scores.masked_fill(hidden.triu(diagonal), -torch.inf)
    blind = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    weighted = weights * gemm_operator(dout.float(), v.mT, None)
    gradient: Tensor = weighted - weights * weighted.sum(-1, keepdim=True)
    return gradient.sum_to_size(bias.shape).to(bias.dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    if inputs[4] is not None and ctx.needs_input_grad[3]:
        raise UnsupportedError("attn_mask requires a gradient, which it cannot have with dropout")
    ctx.save_for_backward(*output, *inputs[:5])
    ctx.options = inputs[5:]
    ctx.mark_non_differentiable(output[1])


def _backward(ctx: Any, dout: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    gradients = _backward_operator(dout, *saved, *ctx.options)
    dbias = None
    if ctx.needs_input_grad[3]:
        q, k, v, bias = saved[3:7]
        causal, scale = ctx.options[1:]
        dbias = _bias_gradient(dout, q, k, v, bias, causal, scale)
    return *gradients, dbias, None, None, None, None


attention_operator = define(
    "attention",
    f"(Tensor q, Tensor k, Tensor v, {_OPTIONS}) -> (Tensor out, Tensor lse, Tensor mask_id)",
    run=_forward,
    allocate=_allocate,
    save=_save,
    backward=_backward,
)
_backward_operator = define(
    "attention_backward",
    "(Tensor dout, Tensor out, Tensor lse, Tensor mask_id, Tensor q, Tensor k, Tensor v, "
    f"{_OPTIONS}) -> (Tensor dq, Tensor dk, Tensor dv)",
    run=_gradients,
    allocate=_allocate_gradients,
    backward=_refuse_second_derivative,
)
