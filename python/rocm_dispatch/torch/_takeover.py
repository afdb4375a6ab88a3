"""What the kernels that `install` registers share."""

from __future__ import annotations

import logging

import torch

log = logging.getLogger("rocm_dispatch")

# A message may hold sizes, and a program whose sizes vary would never stop logging.
_MOST_REASONS = 20
_reasons: set[tuple[str, str]] = set()


def device_keys() -> list[str]:
    """A ROCm build of PyTorch calls its GPUs CUDA too."""
    return ["CPU", "CUDA"] if torch.version.hip else ["CPU"]


def report_fallback(operator: str, reason: object) -> None:
    seen = operator, str(reason)
    if seen not in _reasons and len(_reasons) < _MOST_REASONS:
        _reasons.add(seen)
        log.warning("rocm_dispatch leaves a call of %s to the original: %s", *seen)
