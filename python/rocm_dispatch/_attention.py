"""Attention, forward and backward."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _native
from ._errors import InvalidArgumentError
from ._types import Array, ArrayT, CallOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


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


def diagonal_of(q: Array, k: Array, options: Mapping[str, Any]) -> str:
    """What causal=True means for a call."""
    given = options.get
    uneven = given("seqlens_k") is not None or given("cu_seqlens_q") is not given("cu_seqlens_k")
    if (uneven or q.shape[2:3] != k.shape[2:3]) and given("align") is None:
        raise InvalidArgumentError(
            "causal=True is ambiguous where queries and keys may differ in number; use 'top_left', "
            "as in PyTorch, or 'bottom_right', as in FlashAttention and for decoding"
        )
    return given("align") or "top_left"


def _name_diagonal(q: Array, k: Array, options: AttentionOptions) -> AttentionOptions:
    if (causal := options.get("causal")) and not isinstance(causal, str):
        options["causal"] = diagonal_of(q, k, options)
    return options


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
    results = _native.attention(q, k, v, out, lse, bool(return_lse), _name_diagonal(q, k, options))
    return results if return_lse else results[0]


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
    options = _name_diagonal(q, k, options)
    return _native.attention_backward(dout, q, k, v, out, lse, dq, dk, dv, dsinks, options)
