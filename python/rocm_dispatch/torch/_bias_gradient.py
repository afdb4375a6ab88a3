"""The gradient of attention's bias. The kernels never hold all the scores, so this does, in f32."""

from __future__ import annotations

import torch
from torch import Tensor

from ._attention_options import Options
from ._linear import gemm_operator


def _logits(q: Tensor, k: Tensor, bias: Tensor, options: Options) -> Tensor:
    scale = q.shape[-1] ** -0.5 if options.scale is None else options.scale
    logits: Tensor = gemm_operator(q * scale, k.mT, None)
    if options.softcap:
        logits = (logits / options.softcap).tanh() * options.softcap
    rows, keys = logits.shape[-2:]
    shift = keys - rows if "bottom_right" in (options.causal, options.align) else 0
    diagonal = torch.arange(rows, device=q.device)[:, None] + shift
    past = torch.arange(keys, device=q.device) - diagonal
    if options.alibi_slopes is not None:
        logits = logits - options.alibi_slopes[..., None, None] * past.abs()
    logits = logits + bias
    right = 0 if options.causal else options.window_right
    if right is not None:
        logits = logits.masked_fill(past > right, -torch.inf)
    if options.window_left is not None:
        logits = logits.masked_fill(-past > options.window_left, -torch.inf)
    return logits if options.mask is None else logits.where(options.mask, -torch.inf)


def bias_gradient(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, options: Options
) -> Tensor:
    group = q.shape[1] // max(k.shape[1], 1)
    k, v = (tensor.float().repeat_interleave(group, 1) for tensor in (k, v))
    logits = _logits(q.float(), k, bias, options)
    if options.sinks is not None:
        sinks = options.sinks[:, None, None].expand(*logits.shape[:-1], 1)
        logits = torch.cat((logits, sinks), -1)
    blind = logits.isneginf().all(-1, keepdim=True)
    weights = logits.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)[..., : k.shape[2]]
    # A key that is hidden may hold NaN.
    weighted = (weights * gemm_operator(dout.float(), v.mT, None)).masked_fill(weights == 0, 0)
    gradient: Tensor = weighted - weights * weighted.sum(-1, keepdim=True)
    return gradient.sum_to_size(bias.shape).to(bias.dtype)
