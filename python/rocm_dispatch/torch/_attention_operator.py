"""Attention as PyTorch operators, forward and backward."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._attention import Dropout, attention, attention_backward
from .._errors import UnsupportedError
from ._attention_options import SCHEMA, TENSORS, Options
from ._bias_gradient import bias_gradient
from ._operator import define


def _empty_like(tensor: Tensor, head_size: int) -> Tensor:
    """Keeps (B, S, H, D) storage, to which a model usually goes back."""
    batch, heads, rows, _ = tensor.shape
    _, head_stride, row_stride, _ = tensor.stride()
    if head_stride < row_stride:
        strides = rows * heads * head_size, head_size, heads * head_size, 1
        return tensor.new_empty_strided((batch, heads, rows, head_size), strides)
    return tensor.new_empty(batch, heads, rows, head_size)


def attend_directly(
    q: Tensor, k: Tensor, v: Tensor, grouped: bool, keywords: dict[str, Any]
) -> Tensor | None:
    """The operator's `out`, for a call that `runs_directly`, without dropout or packing.

    None if the operands are not of four dimensions that fit.
    """
    strides, out = q.stride(), None
    if len(strides) == 4 and strides[1] < strides[2] and v.dim() == 4:
        out = _empty_like(q, v.shape[3])
    return _native.attend(q, k, v, out, grouped, keywords)


def _keywords(options: Options, dropout: Dropout | None) -> dict[str, Any]:
    keywords = options._asdict()
    del keywords["seed"]
    keywords["dropout"] = dropout
    return keywords


def _allocate(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The mask's id is a tensor so that it passes through a compiled graph like any other."""
    seed = rest[TENSORS - 1]
    lse = q.new_empty(q.shape[:-1], dtype=torch.float32)
    mask_id = q.new_empty(0, dtype=torch.int64) if seed is None else torch.empty_like(seed)
    return _empty_like(q, v.shape[-1]), lse, mask_id


def _forward(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    options = Options(*rest)
    if options.seed is not None and q.is_cuda and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("dropout cannot be captured: every replay would draw the same mask")
    out, lse, mask_id = _allocate(q, k, v, *rest)
    if options.is_packed():  # Rows of no sequence are not written.
        out.zero_()
        lse.fill_(-torch.inf)
    dropout = None if options.seed is None else Dropout(options.dropout, int(options.seed))
    attention(q, k, v, out=out, lse=lse, **_keywords(options, dropout))
    if dropout is not None:
        mask_id.view(torch.uint64).fill_(dropout.mask_id)
    return out, lse, mask_id


def _allocate_gradients(
    dout: Tensor,
    out: Tensor,
    lse: Tensor,
    mask_id: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *rest: Any,
) -> tuple[Tensor, ...]:
    dsinks = lse.new_empty(0 if Options(*rest).sinks is None else q.shape[1])
    return *(_empty_like(tensor, tensor.shape[-1]) for tensor in (q, k, v)), dsinks


def _gradients(
    dout: Tensor,
    out: Tensor,
    lse: Tensor,
    mask_id: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *rest: Any,
) -> tuple[Tensor, ...]:
    options = Options(*rest)
    gradients = dq, dk, dv, dsinks = _allocate_gradients(dout, out, lse, mask_id, q, k, v, *rest)
    if options.is_packed():
        for gradient in gradients:
            gradient.zero_()
    dropout = None
    if options.seed is not None:
        dropout = Dropout(options.dropout, int(options.seed), mask_id=int(mask_id))
    # The provider that drew the mask may not take other strides, and no other can stand in.
    if dout.stride() != out.stride() and (dropout is not None or dout.stride(-1) != 1):
        dout = torch.empty_like(out).copy_(dout)
    keywords = _keywords(options, dropout)
    if options.sinks is not None:
        keywords["dsinks"] = dsinks
    attention_backward(dout, q, k, v, out, lse, dq=dq, dk=dk, dv=dv, **keywords)
    return gradients


def _refuse_second_derivative(ctx: Any, *gradients: Tensor) -> None:
    raise UnsupportedError("attention has no second derivative in rocm_dispatch")


def _requires_grad(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.requires_grad


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    options = Options(*inputs[3:])
    if _requires_grad(options.bias) and (options.seed is not None or options.is_packed()):
        raise UnsupportedError(
            "the bias (attn_mask) requires a gradient, which it cannot have with dropout or with "
            "packed sequences"
        )
    if _requires_grad(options.alibi_slopes):
        raise UnsupportedError("alibi_slopes requires a gradient, which it cannot have")
    ctx.save_for_backward(*output, *inputs[: 3 + TENSORS])
    ctx.constants = options[TENSORS:]
    ctx.mark_non_differentiable(output[1])


def _backward(ctx: Any, dout: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    out, lse, mask_id, q, k, v, *tensors = ctx.saved_tensors
    options = Options(*tensors, *ctx.constants)
    dq, dk, dv, dsinks = _backward_operator(dout, out, lse, mask_id, q, k, v, *options)
    dbias = bias_gradient(dout, q, k, v, tensors[0], options) if ctx.needs_input_grad[3] else None
    dsinks = None if options.sinks is None else dsinks
    return dq, dk, dv, dbias, dsinks, *(None,) * (len(options) - 2)


attention_operator = define(
    "attention",
    f"(Tensor q, Tensor k, Tensor v, {SCHEMA}) -> (Tensor out, Tensor lse, Tensor mask_id)",
    run=_forward,
    allocate=_allocate,
    save=_save,
    backward=_backward,
)
_backward_operator = define(
    "attention_backward",
    "(Tensor dout, Tensor out, Tensor lse, Tensor mask_id, Tensor q, Tensor k, Tensor v, "
    f"{SCHEMA}) -> (Tensor dq, Tensor dk, Tensor dv, Tensor dsinks)",
    run=_gradients,
    allocate=_allocate_gradients,
    backward=_refuse_second_derivative,
)
