"""Attention, forward and backward."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from ctypes import sizeof
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _abi
from ._call import Array, ArrayT, Call, CallOptions
from ._errors import InvalidArgumentError
from ._producers import begin

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ARGS_BYTES = sizeof(_abi.rocd_attention_args)


@dataclass
class Dropout:
    """Give backward the object that forward had, which records there whose mask was drawn."""

    probability: float
    seed: int
    offset: int = 0
    mask_id: int = 0
    device_offset: Array | None = None
    """One int64, read on the device and added to `offset`. A captured call needs it."""


class AttentionOptions(CallOptions, total=False):
    """Keywords of `attention` and `attention_backward`. rocm_dispatch.h has the exact rules."""

    scale: float | None
    """Default: 1 / sqrt(D)."""
    causal: bool | str
    """"top_left" or "bottom_right". True will do where both mean the same."""
    align: str | None
    """"top_left" or "bottom_right": the diagonal of windows and ALiBi, without a causal mask."""
    window_left: int | None
    window_right: int | None
    """How many keys a query sees on each side of its own position. None is no limit."""
    bias: Array | None
    """Added to the scores: of q's type or f32, and broadcast to (B, Hq, Sq, Sk)."""
    mask: Array | None
    """bool, broadcast like `bias`. True is visible, and tiles that it hides cost nothing."""
    alibi_slopes: Array | None
    """f32 (Hq) or (sequences, Hq): adds -slope times the distance from the diagonal."""
    sinks: Array | None
    """f32 (Hq): one more logit in each denominator."""
    softcap: float | None
    """A scaled score s becomes softcap * tanh(s / softcap)."""
    dropout: Dropout | None
    cu_seqlens_q: Array | None
    cu_seqlens_k: Array | None
    """int32 (sequences + 1): the bounds of sequences that are packed into one, with B = 1."""
    max_seqlen_q: int
    max_seqlen_k: int
    """At least the longest sequence. Leaving them out is slower."""
    seqlens_k: Array | None
    """int32 (sequences): how many keys are in use. This and the rest are for forward only."""
    block_table: Array | None
    """int32 (sequences, max pages). k and v are then (pages, Hk, page size, D)."""
    k_scale: float | None
    v_scale: float | None
    """What k and v are multiplied by. They may be f16, bf16 or FP8 (e4m3fn), whatever q is."""


def _diagonal_code(name: str, diagonal: str) -> int:
    if diagonal not in _abi.CAUSAL_CODES:
        raise InvalidArgumentError(f"{name} is {diagonal!r}; use 'top_left' or 'bottom_right'")
    return _abi.CAUSAL_CODES[diagonal]


def diagonal_of(
    q: Array,
    k: Array,
    align: str | None,
    cu_seqlens_q: Array | None,
    cu_seqlens_k: Array | None,
    seqlens_k: Array | None,
) -> str:
    """What causal=True means for a call."""
    uneven = seqlens_k is not None or cu_seqlens_q is not cu_seqlens_k
    if (uneven or q.shape[2:3] != k.shape[2:3]) and align is None:
        raise InvalidArgumentError(
            "causal=True is ambiguous where queries and keys may differ in number; use 'top_left', "
            "as in PyTorch, or 'bottom_right', as in FlashAttention and for decoding"
        )
    return align or "top_left"


def _describe(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: bool | str = False,
    window_left: int | None = None,
    window_right: int | None = None,
    bias: Array | None = None,
    dropout: Dropout | None = None,
    cu_seqlens_q: Array | None = None,
    cu_seqlens_k: Array | None = None,
    max_seqlen_q: int = 0,
    max_seqlen_k: int = 0,
    seqlens_k: Array | None = None,
    block_table: Array | None = None,
    sinks: Array | None = None,
    softcap: float | None = None,
    mask: Array | None = None,
    alibi_slopes: Array | None = None,
    align: str | None = None,
    k_scale: float | None = None,
    v_scale: float | None = None,
    **options: Unpack[CallOptions],
) -> tuple[Call, _abi.rocd_attention_args]:
    """Everything but `out` and `lse`."""
    call = begin("q", q, options)
    args = _abi.rocd_attention_args(
        _ARGS_BYTES, 0, None, call.input("q", q), call.input("k", k), call.input("v", v)
    )
    for name, array in (
        ("bias", bias),
        ("cu_seqlens_q", cu_seqlens_q),
        ("cu_seqlens_k", cu_seqlens_k),
        ("seqlens_k", seqlens_k),
        ("block_table", block_table),
        ("sinks", sinks),
        ("mask", mask),
        ("alibi_slopes", alibi_slopes),
    ):
        if array is not None:
            setattr(args, name, call.input(name, array))
    if cu_seqlens_k is not None and cu_seqlens_k is cu_seqlens_q:
        args.cu_seqlens_k = args.cu_seqlens_q
    if scale is not None:
        args.present |= _abi.ROCD_ATTENTION_HAS_SCALE
        args.scale = scale
    if k_scale is not None:
        args.present |= _abi.ROCD_ATTENTION_HAS_K_SCALE
        args.k_scale = k_scale
    if v_scale is not None:
        args.present |= _abi.ROCD_ATTENTION_HAS_V_SCALE
        args.v_scale = v_scale
    if align is not None:
        args.align = _diagonal_code("align", align)
    if causal:
        if not isinstance(causal, str):
            causal = diagonal_of(q, k, align, cu_seqlens_q, cu_seqlens_k, seqlens_k)
        args.causal = _diagonal_code("causal", causal)
    # ctypes would wrap a huge window round to a small one.
    if window_left is not None:
        args.present |= _abi.ROCD_ATTENTION_HAS_WINDOW_LEFT
        args.window_left = min(window_left, sys.maxsize)
    if window_right is not None:
        args.present |= _abi.ROCD_ATTENTION_HAS_WINDOW_RIGHT
        args.window_right = min(window_right, sys.maxsize)
    if max_seqlen_q or max_seqlen_k:
        args.max_seqlen_q, args.max_seqlen_k = max_seqlen_q, max_seqlen_k
    if softcap is not None:
        args.softcap = softcap
    if dropout is not None:
        values = dropout.probability, dropout.seed, dropout.offset, dropout.mask_id
        draws = _abi.rocd_dropout(sizeof(_abi.rocd_dropout), *values)
        if dropout.device_offset is not None:
            draws.device_offset = call.export("device_offset", dropout.device_offset)
        args.dropout = call.keep(draws)
    return call, args


def _allocate(call: Call, shape: Sequence[int], dtype: Any, padding: float = 0) -> Any:
    """The library does not write packed rows of no sequence, and their bounds may be on a GPU."""
    packed = "cu_seqlens_q" in call.inputs or "cu_seqlens_k" in call.inputs
    return call.full(shape, dtype, padding) if packed else call.empty(shape, dtype)


@overload
def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    *,
    return_lse: Literal[False] = False,
    out: ArrayT | None = None,
    lse: ArrayT | None = None,
    **options: Unpack[AttentionOptions],
) -> ArrayT: ...


@overload
def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    *,
    return_lse: Literal[True],
    out: ArrayT | None = None,
    lse: ArrayT | None = None,
    **options: Unpack[AttentionOptions],
) -> tuple[ArrayT, ArrayT]: ...


def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    *,
    return_lse: bool = False,
    out: ArrayT | None = None,
    lse: ArrayT | None = None,
    **options: Unpack[AttentionOptions],
) -> ArrayT | tuple[ArrayT, ArrayT | None]:
    """Returns softmax(scale * q k^T + bias) v, in f32, f16 or bf16.

    q is (B, Hq, Sq, D), k (B, Hk, Sk, D) and v (B, Hk, Sk, Dv), with any strides. Hq is a multiple
    of Hk. With `return_lse` it also returns the log of each row's denominator, f32 (B, Hq, Sq),
    which backward needs. `AttentionOptions` lists the other keywords.
    """
    call, args = _describe(q, k, v, **options)
    rows = tuple(q.shape)[:-1]
    result: ArrayT = _allocate(call, rows + tuple(v.shape)[-1:], q.dtype) if out is None else out
    args.out = call.output("out", result)
    if lse is None and return_lse:
        lse = _allocate(call, rows, call.namespace().float32, -math.inf)
    if lse is not None:
        args.lse = call.output("lse", lse)
    call.run(_abi.ROCD_OP_ATTENTION_FORWARD, args)
    if dropout := options.get("dropout"):
        dropout.mask_id = _abi.rocd_dropout.from_address(args.dropout).mask_id
    return (result, lse) if return_lse else result


def attention_backward(
    dout: Array,
    q: ArrayT,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    *,
    dq: ArrayT | None = None,
    dk: ArrayT | None = None,
    dv: ArrayT | None = None,
    dsinks: ArrayT | None = None,
    **options: Unpack[AttentionOptions],
) -> tuple[ArrayT, ...]:
    """Returns (dq, dk, dv), and with sinks also dsinks.

    `out`, `lse` and the options are those of the forward call.
    """
    call, forward = _describe(q, k, v, **options)
    forward.out, forward.lse = call.input("out", out), call.input("lse", lse)
    gradients: tuple[ArrayT, ...] = (
        _allocate(call, q.shape, q.dtype) if dq is None else dq,
        _allocate(call, k.shape, q.dtype) if dk is None else dk,
        _allocate(call, v.shape, q.dtype) if dv is None else dv,
    )
    if dsinks is None and forward.sinks:
        dsinks = call.empty(tuple(q.shape)[1:2], call.namespace().float32)
    if dsinks is not None:
        gradients += (dsinks,)
    args = _abi.rocd_attention_backward_args(
        sizeof(_abi.rocd_attention_backward_args),
        0,
        None,
        call.keep(forward),
        call.input("dout", dout),
        *map(call.output, ("dq", "dk", "dv", "dsinks"), gradients),
    )
    call.run(_abi.ROCD_OP_ATTENTION_BACKWARD, args)
    return gradients
