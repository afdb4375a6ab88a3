"""Transformers' function for a mixture of experts."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from ..torch._experts import matmul_experts


def _project(module: Any, name: str, x: Tensor, experts: Tensor) -> Tensor:
    weight = getattr(module, name)
    if isinstance(weight, nn.ModuleList):  # A checkpoint may quantize the gate and the rest apart.
        parts = [part(x, experts) for part in weight]
        out = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
    else:
        out = matmul_experts(x, weight.mT if module.is_transposed else weight, experts)
    return out + getattr(module, f"{name}_bias")[experts].to(out.dtype) if module.has_bias else out


def run_experts(
    module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    experts, weights = top_k_index, top_k_weights
    if getattr(module, "_is_expert_parallel", False):  # Those of other ranks come past the last.
        elsewhere = experts >= module.num_experts
        experts, weights = experts.masked_fill(elsewhere, -1), weights.masked_fill(elsewhere, 0)
    # A model's own functions take a row for each pick.
    if module.has_gate:
        inner = _project(module, "gate_up_proj", hidden_states, experts)
        inner = module._apply_gate(inner.flatten(0, 1))
    else:
        inner = module.act_fn(_project(module, "up_proj", hidden_states, experts).flatten(0, 1))
    out = _project(module, "down_proj", inner.unflatten(0, experts.shape), experts)
    if getattr(module, "has_post_expert_norm", False):
        picks = experts.clamp(min=0).flatten()
        out = module._apply_post_expert_norm(out.flatten(0, 1), picks).unflatten(0, experts.shape)
    return (out * weights[..., None]).sum(1).to(hidden_states.dtype)
