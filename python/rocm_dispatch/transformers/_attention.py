"""Transformers' attention function."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from .._errors import UnsupportedError
from ..torch._attention import attention
from ..torch._attention_operator import attend_directly
from ..torch._operator import runs_directly
from ..torch._takeover import report_fallback
from ._mask import DescribedMask
from ._model_code import follows_sdpa

# Keywords with which a model asks for more than its mask says. The rest, such as sliding_window
# and position_ids, repeat the mask or are not about attention.
_UNSUPPORTED = {
    "indices": "sparse attention",
    "block_indices": "sparse attention",
    "sinks": "its own kind of sinks",
    "cache": "continuous batching",
    "output_attentions": "attention weights",
}


def _options_of(mask: Tensor | None) -> dict[str, Any] | None:
    if isinstance(mask, DescribedMask):
        if mask.options is not None:
            return dict(mask.options)
        mask = mask.make()
    return None if mask is None else {"bias" if mask.is_floating_point() else "mask": mask}


def _packing(query: Tensor, key: Tensor, keywords: dict[str, Any]) -> dict[str, Any]:
    """From a collator that flattens a batch into one row."""
    if keywords.get("cu_seq_lens_q") is None:
        return {}
    if query.shape[0] != 1 or query.shape[2] != key.shape[2]:
        raise UnsupportedError("cu_seq_lens_q needs a batch of one row, and an empty cache")
    return {
        "cu_seqlens_q": keywords["cu_seq_lens_q"].to(query.device, torch.int32),
        "cu_seqlens_k": keywords["cu_seq_lens_k"].to(query.device, torch.int32),
        "max_seqlen_q": keywords.get("max_length_q") or 0,
        "max_seqlen_k": keywords.get("max_length_k") or 0,
    }


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Tensor | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **keywords: Any,
) -> tuple[Tensor, None]:
    for name, meaning in _UNSUPPORTED.items():
        if keywords.get(name) is not None and keywords[name] is not False:
            raise UnsupportedError(
                f"{type(module).__name__} asks for {meaning} ({name}), which rocm_dispatch lacks; "
                'use attn_implementation="eager"'
            )
    options = _options_of(attention_mask)
    if options is None:
        if is_causal is None:
            code = type(getattr(module, "config", module)).__module__
            is_causal = follows_sdpa(code) and getattr(module, "is_causal", True)
        # Without a mask, any keys past the queries are the empty part of a static cache.
        options = {"causal": "top_left"} if is_causal and query.shape[2] > 1 else {}
    if "cu_seqlens_q" not in options:
        options |= _packing(query, key, keywords)
    biases = position_bias, options.get("bias")
    learns_bias = any(each is not None and each.requires_grad for each in biases)
    is_plain = softcap is None and s_aux is None and "cu_seqlens_q" not in options
    if learns_bias and dropout and is_plain:
        report_fallback("attention", "a position bias cannot be trained under dropout")
        result: tuple[Tensor, None] = sdpa_attention_forward(
            module, query, key, value, attention_mask, dropout, scaling, is_causal, position_bias
        )
        return result

    bias = options.pop("bias", None)
    if position_bias is not None:
        bias = position_bias if bias is None else bias + position_bias
    if bias is not None and bias.dtype != query.dtype:
        bias = bias.float()
    if query.shape[0] == 1 != key.shape[0]:  # Learned queries are shared by the batch.
        query = query.expand(key.shape[0], -1, -1, -1)
    sinks = None if s_aux is None else s_aux.float()
    options |= {"bias": bias, "scale": scaling, "softcap": softcap, "sinks": sinks}
    out = None
    if (
        runs_directly(query, key, value, bias, sinks, options.get("mask"))
        and not dropout
        and "cu_seqlens_q" not in options
    ):
        out = attend_directly(query, key, value, True, options)
    if out is None:
        out = attention(query, key, value, dropout=dropout, **options)
    return out.transpose(1, 2).contiguous(), None
