"""The arguments of torch.ops.rocm_dispatch.attention that follow q, k and v."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

SCHEMA = (
    "Tensor? bias, Tensor? sinks, Tensor? mask, Tensor? alibi_slopes, Tensor? cu_seqlens_q, "
    "Tensor? cu_seqlens_k, Tensor? seqlens_k, Tensor? block_table, Tensor? seed, float dropout, "
    "str causal, str? align, float? scale, float? softcap, SymInt? window_left, "
    "SymInt? window_right, SymInt max_seqlen_q, SymInt max_seqlen_k, float? k_scale, "
    "float? v_scale, bool deterministic"
)
TENSORS = SCHEMA.count("Tensor")


class Options(NamedTuple):
    """In the schema's order: tensors first, and first of all those that have gradients."""

    bias: Tensor | None = None
    sinks: Tensor | None = None
    mask: Tensor | None = None
    alibi_slopes: Tensor | None = None
    cu_seqlens_q: Tensor | None = None
    cu_seqlens_k: Tensor | None = None
    seqlens_k: Tensor | None = None
    block_table: Tensor | None = None
    seed: Tensor | None = None
    dropout: float = 0.0
    causal: str = ""
    align: str | None = None
    scale: float | None = None
    softcap: float | None = None
    window_left: int | None = None
    window_right: int | None = None
    max_seqlen_q: int = 0
    max_seqlen_k: int = 0
    k_scale: float | None = None
    v_scale: float | None = None
    deterministic: bool = False

    def is_packed(self) -> bool:
        return self.cu_seqlens_q is not None or self.cu_seqlens_k is not None
