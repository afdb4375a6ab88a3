"""PyTorch's attention function, in terms of the operator's four dimensions."""

from __future__ import annotations

import math
import sys

import torch
from torch import Tensor

from .._errors import InvalidArgumentError
from ._attention import draw_seed
from ._attention_operator import attend_directly, attention_operator
from ._attention_options import Options
from ._operator import operands, runs_directly


def _causal_variant(mask: Tensor | None) -> str | None:
    """PyTorch's CausalBias is a tensor whose elements mean nothing."""
    if mask is None or type(mask) is Tensor:
        return None
    module = sys.modules.get("torch.nn.attention.bias")
    if module is None or not isinstance(mask, module.CausalBias):
        return None
    return "top_left" if mask.variant == module.CausalVariant.UPPER_LEFT else "bottom_right"


def _match_heads(q: Tensor, k: Tensor, v: Tensor, grouped: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Gives k and v one number of heads, which divides q's."""
    of_q, of_k, of_v = q.shape[-3], k.shape[-3], v.shape[-3]
    if of_q == of_k == of_v:
        return q, k, v
    heads = of_q if grouped else max(of_q, of_k, of_v)
    if grouped:
        fits = all(count > 0 and heads % count == 0 for count in (of_k, of_v))
    else:
        fits = all(count in (1, heads) for count in (of_q, of_k, of_v))
    if not fits:
        rule = "the last two must divide the first" if grouped else "did you mean enable_gqa=True?"
        raise InvalidArgumentError(
            f"query, key and value have {of_q}, {of_k} and {of_v} heads; {rule}"
        )
    if of_k != of_v:
        k, v = k.repeat_interleave(heads // of_k, -3), v.repeat_interleave(heads // of_v, -3)
    return q.expand(*q.shape[:-3], heads, -1, -1), k, v


def _merge_batch(tensor: Tensor, batch: tuple[int, ...]) -> Tensor:
    inner = tensor.shape[-3:]
    return tensor.expand(*batch, *inner).reshape(math.prod(batch), *inner)


def _with_heads(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() >= 3 else tensor[(None,) * (3 - tensor.dim())]


def _fit_mask(mask: Tensor, batch: tuple[int, ...]) -> Tensor:
    if mask.dim() <= 3 or len(batch) == 1 == mask.dim() - 3:
        return mask
    return _merge_batch(mask, batch)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """torch.nn.functional.scaled_dot_product_attention, in f32, f16 or bf16.

    Dropout draws its seed from PyTorch's CPU generator, and its mask is not PyTorch's.
    """
    causal = "top_left" if is_causal else ""
    if runs_directly(query, key, value, attn_mask) and dropout_p == 0:
        role = "mask" if attn_mask is None or attn_mask.dtype == torch.bool else "bias"
        keywords = {role: attn_mask, "causal": causal, "scale": scale}
        if (direct := attend_directly(query, key, value, bool(enable_gqa), keywords)) is not None:
            return direct
    if variant := _causal_variant(attn_mask):
        if is_causal:
            raise InvalidArgumentError("attn_mask is a CausalBias, so is_causal must be False")
        causal, attn_mask = variant, None
    q, k, v, mask = operands(query, key, value, attn_mask)
    ranks = q.dim(), k.dim(), v.dim()
    if min(ranks) < 2:
        raise InvalidArgumentError(f"query, key and value have ranks {ranks}; the least is 2")
    if not 0 <= dropout_p <= 1:
        raise InvalidArgumentError(f"dropout_p is {dropout_p}; it must be from 0 to 1")
    if dropout_p == 1:
        v, dropout_p = v * 0, 0.0

    q, k, v = _match_heads(_with_heads(q), _with_heads(k), _with_heads(v), enable_gqa)
    batch = q.shape[:-3]
    plain = len(batch) == 1 and batch == k.shape[:-3] == v.shape[:-3]
    if not plain:
        batch = torch.broadcast_shapes(batch, k.shape[:-3], v.shape[:-3])
        q, k, v = _merge_batch(q, batch), _merge_batch(k, batch), _merge_batch(v, batch)
    bias = None if mask is None else _fit_mask(mask, batch)
    bias, mask = (None, bias) if bias is not None and bias.dtype == torch.bool else (bias, None)
    seed = draw_seed(dropout_p)
    options = Options(bias, mask=mask, seed=seed, dropout=dropout_p, causal=causal, scale=scale)
    out: Tensor = attention_operator(q, k, v, *options)[0]
    return out if plain else out.view((*batch, *out.shape[1:])[-max(ranks) :])
