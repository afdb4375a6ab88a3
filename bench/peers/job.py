"""What a peer is asked to do, and what it must offer.

| Kind       | Inputs            | Outputs        |                                             |
|------------|-------------------|----------------|---------------------------------------------|
| prefill    | q, k, v           | out            | causal; (1, heads, tokens, D)               |
| backward   | q, k, v, dout     | dq, dk, dv     | of prefill                                  |
| decode     | q, k, v           | out            | one query; fewer heads in k and v           |
| gemm       | a, b              | out            | out = a @ b^T                               |
| quantize   | values            | packed, absmax | NF4; (matrices, N, K / 2) and (..., K / 64) |
| dequantize | packed, absmax    | values         |                                             |
| matmul     | x, packed, absmax | out            | each call takes the next matrix             |
| matmul:F   | x, codes[, scales]| out            | the same, as the format F stores them       |
"""

from __future__ import annotations

import ctypes
import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

BLOCKSIZE = 64
ITEM_BYTES = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2, "i32": 4, "u8": 1}


class Array:
    """Dense, page-aligned memory for a description such as "bf16:16x4096"."""

    def __init__(self, description: str) -> None:
        self.type, sizes = description.split(":")
        self.shape = tuple(int(size) for size in sizes.split("x"))
        size = math.prod(self.shape) * ITEM_BYTES[self.type]
        self.memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        self.pointer = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(self.memory)))


@dataclass(frozen=True)
class Job:
    kind: str
    variant: str
    """Another way that this peer can do it, such as "folded"; usually "default"."""
    inputs: list[Array]
    outputs: list[Array]


@dataclass(frozen=True)
class Work:
    run: Callable[[], object]
    """One call. Nothing else is timed."""
    store: Callable[[], object] = lambda: None
    """Moves the latest call's results to the job's outputs, if they are not there already."""


class Peer(Protocol):
    description: str

    def prepare(self, job: Job) -> Work: ...
