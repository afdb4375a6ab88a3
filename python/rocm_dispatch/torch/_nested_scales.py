"""Nested scales, which a layer expands when it loads them and keeps only to save them again."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class NestedScales:
    """Its tensors are on the CPU."""

    codes: Tensor
    absmax: Tensor
    map: Tensor
    blocksize: int
    offset: float

    def expand(self) -> Tensor:
        """The product is rounded before the sum, as in the library and in bitsandbytes."""
        groups = torch.arange(len(self.codes), device="cpu") // self.blocksize
        return self.map[self.codes.int()] * self.absmax[groups] + self.offset

    def expands_to(self, scales: Tensor) -> bool:
        """Bit for bit."""
        return torch.equal(self.expand().view(torch.int32), scales.cpu().view(torch.int32))
