"""Transformers' attention and mask functions."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .._errors import UnsupportedError
from ..torch._attention import attention
from ..torch._takeover import report_fallback

# Keywords with which a model asks for more than its mask says. The rest, such as sliding_window
# and position_ids, repeat the mask or are not about attention.
_UNSUPPORTED = {
    "indices": "sparse attention",
    "block_indices": "sparse attention",
    "sinks": "its own kind of sinks",
    "cache": "continuous batching",
    "output_attentions": "attention weights",
}


def make_mask(*args: Any, config: Any = None, **kwargs: Any) -> Any:
    """A boolean mask, or None where it would be plainly causal or hide nothing."""
    models = sys.modules.get(type(config).__module__.replace("configuration_", "modeling_"))
    is_model = models is not None and "modeling_" in models.__name__
    # Such a model would add this mask to its scores, or go without one.
    if is_model and not hasattr(models, "ALL_ATTENTION_FUNCTIONS"):
        raise UnsupportedError(
            f"{config.model_type} has attention code of its own; leave out attn_implementation"
        )
    return sdpa_mask(*args, config=config, **kwargs)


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
    packing = _packing(query, key, keywords)
    learns_bias = position_bias is not None and position_bias.requires_grad
    if learns_bias and dropout and softcap is None and s_aux is None and not packing:
        report_fallback("attention", "a position bias cannot be trained under dropout")
        result: tuple[Tensor, None] = sdpa_attention_forward(
            module, query, key, value, attention_mask, dropout, scaling, is_causal, position_bias
        )
        return result

    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    causal = causal and attention_mask is None and query.shape[2] > 1
    mask, bias = attention_mask, position_bias
    if mask is not None and mask.is_floating_point():
        bias = mask if bias is None else mask + bias
        mask = None
    if bias is not None and bias.dtype != query.dtype:
        bias = bias.float()
    if query.shape[0] == 1:  # Learned queries are shared by the batch.
        query = query.expand(key.shape[0], -1, -1, -1)
    out = attention(
        *(query, key, value),
        # Without a mask, any keys past the queries are the empty part of a static cache.
        causal="top_left" if causal else False,
        mask=mask,
        bias=bias,
        scale=scaling,
        softcap=softcap,
        sinks=s_aux,
        dropout=dropout,
        **packing,
    )
    return out.transpose(1, 2).contiguous(), None
