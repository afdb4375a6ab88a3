"""The functions of the flash-attention package, with its signatures and meanings."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidArgumentError, UnsupportedError
from ._attention import attention


def _require_rank(rank: int, layout: str, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.dim() != rank:
            raise InvalidArgumentError(f"{name} has shape {tuple(tensor.shape)}; use {layout}")


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    window_size: tuple[int, int],
    softcap: float,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    _require_rank(4, "(batch, rows, heads, head size)", q=q, k=k, v=v)
    left, right = window_size
    out, lse = attention(
        q.transpose(1, 2),
        k.transpose(1, 2),
        v.transpose(1, 2),
        causal=bool(causal),
        align="bottom_right",
        window_left=left if left >= 0 else None,
        window_right=right if right >= 0 else None,
        softcap=softcap if softcap > 0 else None,
        return_lse=True,
        **options,
    )
    return out.transpose(1, 2).contiguous(), lse


def _as_flash(lse: Tensor) -> Tensor:
    """There, a row that sees no key has +inf."""
    return lse.masked_fill(lse.isneginf(), torch.inf)


def _with_probabilities(out: Tensor, lse: Tensor, dropout: float) -> tuple[Tensor, Tensor, Tensor]:
    """Without dropout, flash-attention's probabilities are empty too."""
    if dropout:
        raise UnsupportedError(
            "return_attn_probs with dropout is not supported: it exposes the tiles of "
            "flash-attention's own kernel"
        )
    return out, _as_flash(lse), out.new_empty(0)


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention on (B, S, H, D). Causal masks, windows and ALiBi align to the bottom right."""
    out, lse = _attend(
        *(q, k, v, causal, window_size, softcap),
        dropout=dropout_p,
        scale=softmax_scale,
        alibi_slopes=alibi_slopes,
        deterministic=deterministic,
    )
    return _with_probabilities(out, lse, dropout_p) if return_attn_probs else out


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """The same on packed sequences, (total, H, D), or on keys in pages, (pages, size, Hk, D)."""
    packed = "(total rows, heads, head size)"
    _require_rank(3, packed, q=q)
    keys: dict[str, Any]
    if block_table is None:
        _require_rank(3, packed, k=k, v=v)
        k, v = k[None], v[None]
        keys = {"cu_seqlens_k": cu_seqlens_k, "max_seqlen_k": max_seqlen_k}
    else:
        keys = {"seqlens_k": cu_seqlens_k.diff(), "block_table": block_table}
    out, lse = _attend(
        *(q[None], k, v, causal, window_size, softcap),
        cu_seqlens_q=cu_seqlens_q,
        max_seqlen_q=max_seqlen_q,
        dropout=dropout_p,
        scale=softmax_scale,
        alibi_slopes=alibi_slopes,
        deterministic=deterministic,
        **keys,
    )
    return _with_probabilities(out[0], lse[0], dropout_p) if return_attn_probs else out[0]


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool) -> Tensor:
    """The rotary embedding of (B, S, H, D), at positions (B, S)."""
    half = cos.shape[-1]
    cos, sin = cos[positions][:, :, None].float(), sin[positions][:, :, None].float()
    first = slice(0, 2 * half, 2) if interleaved else slice(0, half)
    second = slice(1, 2 * half, 2) if interleaved else slice(half, 2 * half)
    result = x.clone()
    result[..., first] = x[..., first] * cos - x[..., second] * sin
    result[..., second] = x[..., first] * sin + x[..., second] * cos
    return result


def _positions(starts: Tensor, count: int) -> Tensor:
    return starts[:, None] + torch.arange(count, device=starts.device)


def _places(positions: Tensor, table: Tensor | None, page_size: int) -> tuple[Tensor, Tensor]:
    """Indices into the cache's first two dimensions."""
    if table is None:
        return torch.arange(len(positions), device=positions.device)[:, None], positions
    return table.gather(1, positions // page_size), positions % page_size


@torch.no_grad()
def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes k and v into the caches at `cache_seqlens`, then attends. It has no backward.

    The library chooses its own splits, so `num_splits` has no effect.
    """
    _require_rank(4, "(batch, rows, heads, head size)", q=q, k_cache=k_cache, v_cache=v_cache)
    if (k is None) != (v is None) or (k is not None and cache_seqlens is None):
        raise InvalidArgumentError("to append to the cache, give k, v and cache_seqlens")
    if (rotary_cos is None) != (rotary_sin is None) or (rotary_cos is not None and k is None):
        raise InvalidArgumentError("for a rotary embedding, give rotary_cos, rotary_sin, k and v")
    if cache_batch_idx is not None:
        if block_table is not None:
            raise InvalidArgumentError("give cache_batch_idx or block_table, not both")
        block_table = cache_batch_idx[:, None]  # Each sequence is one page, so nothing is copied.

    batch, page_size = q.shape[0], k_cache.shape[1]
    capacity = page_size * (1 if block_table is None else block_table.shape[1])
    lengths = capacity if cache_seqlens is None else cache_seqlens
    if not isinstance(lengths, Tensor):
        lengths = q.new_full((batch,), lengths, dtype=torch.int32)
    if lengths.is_cpu and not torch.compiler.is_compiling():  # Where reading them costs no wait.
        needed = max(lengths.tolist(), default=0) + (0 if k is None else k.shape[1])
        if needed > capacity:
            raise InvalidArgumentError(
                f"a sequence needs {needed} keys, but the cache or its block_table holds {capacity}"
            )

    if k is not None and v is not None:
        positions = _positions(lengths, k.shape[1])
        if rotary_cos is not None and rotary_sin is not None:
            k = _rotated(k, rotary_cos, rotary_sin, positions, rotary_interleaved)
            in_order = causal or max(window_size) >= 0
            of_queries = _positions(lengths, q.shape[1] if in_order else 1)
            q = _rotated(q, rotary_cos, rotary_sin, of_queries, rotary_interleaved)
        places = _places(positions, block_table, page_size)
        k_cache[places], v_cache[places] = k, v
        lengths = lengths + k.shape[1]
    if block_table is None:
        k_cache, v_cache = k_cache[:batch], v_cache[:batch]
    mask = None
    if cache_leftpad is not None:
        mask = torch.arange(capacity, device=q.device) >= cache_leftpad[:, None, None, None]

    out, lse = _attend(
        *(q, k_cache, v_cache, causal, window_size, softcap),
        seqlens_k=lengths,
        block_table=block_table,
        mask=mask,
        scale=softmax_scale,
        alibi_slopes=alibi_slopes,
    )
    return (out, _as_flash(lse)) if return_softmax_lse else out
