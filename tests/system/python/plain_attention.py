"""Attention's options as rocm_dispatch.h defines them, in float64."""

import math

import torch


def plain_attention(q, k, v, **options):
    q, k, v = (x.double().repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (q, k, v))
    rows, keys = q.shape[2], k.shape[2]
    from_end = "bottom_right" in (options.get("causal"), options.get("align"))
    distance = torch.tensor(
        [[j - i - (keys - rows if from_end else 0) for j in range(keys)] for i in range(rows)],
        device=q.device,
    ).view(rows, keys)

    scores = q @ k.mT * options.get("scale", q.shape[3] ** -0.5)
    if cap := options.get("softcap"):
        scores = cap * torch.tanh(scores / cap)
    if "alibi_slopes" in options:
        scores = scores - options["alibi_slopes"][..., None, None] * distance.abs()
    weights = (scores + options.get("bias", 0)).exp() * options.get("mask", True)
    weights = weights * (-distance <= options.get("window_left", math.inf))
    weights = weights * (distance <= options.get("window_right", math.inf))
    if options.get("causal"):
        weights = weights * (distance <= 0)
    total = weights.sum(3, keepdim=True)
    if "sinks" in options:
        total = total + options["sinks"].double().exp()[:, None, None]
    return weights / total.where(total > 0, 1) @ v
