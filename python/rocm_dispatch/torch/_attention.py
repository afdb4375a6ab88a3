"""Attention with every option of the library."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch import Tensor

from .._attention import diagonal_of
from .._errors import InvalidArgumentError
from ._attention_operator import attention_operator
from ._attention_options import Options
from ._operator import operands


def draw_seed(dropout: float) -> Tensor | None:
    return torch.randint(sys.maxsize, (), device="cpu") if dropout else None


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    causal: bool | str = False,
    align: str | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int = 0,
    max_seqlen_k: int = 0,
    seqlens_k: Tensor | None = None,
    block_table: Tensor | None = None,
    k_scale: float | None = None,
    v_scale: float | None = None,
    deterministic: bool = False,
    return_lse: bool = False,
) -> Any:
    """`rocm_dispatch.attention`, with gradients for q, k, v, `bias` and `sinks`.

    `dropout` is a probability, and `sinks` may have any floating type. The `lse` has no gradient.
    """
    ranks = q.dim(), k.dim(), v.dim()
    if ranks != (4, 4, 4):
        raise InvalidArgumentError(f"q, k and v have ranks {ranks}; they must be (B, H, S, D)")
    if causal and not isinstance(causal, str):
        lengths = {"cu_seqlens_q": cu_seqlens_q, "cu_seqlens_k": cu_seqlens_k}
        causal = diagonal_of(q, k, {"align": align, "seqlens_k": seqlens_k, **lengths})
    q, k, v, bias = operands(q, k, v, bias)
    options = Options(
        bias=bias,
        sinks=None if sinks is None else sinks.float(),
        mask=mask,
        alibi_slopes=alibi_slopes,
        cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_k=cu_seqlens_k,
        seqlens_k=seqlens_k,
        block_table=block_table,
        seed=draw_seed(dropout),
        dropout=dropout,
        causal=causal or "",
        align=align,
        scale=scale,
        softcap=softcap,
        window_left=window_left,
        window_right=window_right,
        max_seqlen_q=max_seqlen_q,
        max_seqlen_k=max_seqlen_k,
        k_scale=k_scale,
        v_scale=v_scale,
        deterministic=deterministic,
    )
    out, lse, _ = attention_operator(q, k, v, *options)
    return (out, lse) if return_lse else out
