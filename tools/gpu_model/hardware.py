"""The GPUs that are modelled, and what each instruction costs them.

Cycles of matrix instructions are from AMD's matrix instruction calculator, LDS rates from ROCm
Compute Profiler's manual, and the lanes that LDS serves together from Composable Kernel's manual
and HipKittens. RDNA's LDS, the cost of exchanges and all latencies are assumed.
"""

from __future__ import annotations

import functools
import re
from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

from .assembly import Instruction
from .wave import Step

BARRIERS = ("s_barrier", "s_barrier_wait")
LINE_BYTES = 128
SIMDS = 4  # In a compute unit, or on RDNA in a pair of them.


@dataclass(frozen=True, eq=False)
class Gpu:
    card: str
    compute_units: int
    gigahertz: float
    terabytes_per_second: float
    peak: int  # 16-bit FLOP for each cycle of a SIMD.
    lanes: int = 64
    banks: int = 32  # For reads.

    @property
    def issue(self) -> int:
        """The cycles of an ordinary instruction."""
        return 4 if self.lanes == 64 else 1

    @property
    def units_together(self) -> int:
        return 1 if self.lanes == 64 else 2

    @property
    def bytes_per_cycle(self) -> float:
        """The share of memory's bandwidth that SIMDS have."""
        whole = 1000 * self.terabytes_per_second / self.gigahertz
        return whole * self.units_together / self.compute_units


GPUS = {
    "gfx900": Gpu("Vega 64", 64, 1.55, 0.484, 64),
    "gfx906": Gpu("MI50", 60, 1.72, 1.024, 64),
    "gfx908": Gpu("MI100", 120, 1.5, 1.23, 256),
    "gfx90a": Gpu("MI210", 104, 1.7, 1.64, 256),
    "gfx942": Gpu("MI300X", 304, 2.1, 5.3, 512),
    "gfx950": Gpu("MI355X", 256, 2.4, 8, 1024, banks=64),
    "gfx1030": Gpu("RX 6900 XT", 80, 2.25, 0.512, 128, lanes=32),
    "gfx1100": Gpu("RX 7900 XTX", 96, 2.5, 0.96, 256, lanes=32),
    "gfx1201": Gpu("RX 9070 XT", 64, 2.97, 0.64, 512, lanes=32),
}


class Event(NamedTuple):
    """`kind` is a unit, "wait", "barrier" or "scalar"."""

    kind: str
    cycles: float = 0
    conflicts: float = 0  # Of LDS banks, among those cycles.
    pending: tuple[int, int] = (-1, -1)  # A wait's most loads and LDS accesses; -1 for any number.


def access_bytes(name: str) -> int:
    if match := re.search(r"_[biuf](\d+)", name):
        return int(match[1]) // 8
    return 4 * int(name[-1]) if "dwordx" in name else 4


def lanes_together(gpu: Gpu, size: int, is_read: bool) -> list[list[int]]:
    if size == 16 and is_read and gpu.lanes == 64:
        quads = (
            [[0, 5], [1, 4], [2, 7], [3, 6]] if gpu.banks == 32 else [[0, 3, 5, 6], [1, 2, 4, 7]]
        )
        return [
            [h + 4 * q + i for q in group for i in range(4)] for h in (0, 32) for group in quads
        ]
    count = min(32, 4 * (gpu.banks if is_read else 32) // max(size, 4))
    return [list(range(first, first + count)) for first in range(0, gpu.lanes, count)]


@functools.cache
def bank_cycles(gpu: Gpu, addresses: tuple[int, ...], size: int, is_read: bool) -> tuple[int, int]:
    """With conflicts, and as it would be without."""
    groups, cycles = lanes_together(gpu, size, is_read), 0
    for group in groups:
        starts = {addresses[lane] // 4 for lane in group if addresses[lane] >= 0}
        words = {start + i for start in starts for i in range(max(1, size // 4))}
        banks = Counter(word % (gpu.banks if is_read else 32) for word in words)
        cycles += max(banks.values(), default=1)
    return cycles, len(groups)


def lds_event(gpu: Gpu, step: Step) -> Event:
    name, scale = step.instruction.name, gpu.lanes / 64
    if re.search("permute|swizzle", name):
        return Event("lds", 4 * scale / gpu.units_together)
    is_read, size = bool(re.search("read|load", name)), access_bytes(name)
    accesses = 2 if re.search("(read|write)2|2addr", name) else 1
    cycles, least = (accesses * each for each in bank_cycles(gpu, step.addresses, size, is_read))
    # A store's address and data share one path, of two cycles for each register.
    sending = 0 if is_read else (2 + 2 * accesses * max(1, size // 4)) * scale
    taken = max(cycles, sending)
    return Event(
        "lds", taken / gpu.units_together, (taken - max(least, sending)) / gpu.units_together
    )


def matrix_cycles(gpu: Gpu, name: str) -> float:
    rows, columns, depth = map(int, re.findall(r"(\d+)x(\d+)x(\d+)", name)[0])
    # Shallower instructions than a GPU's deepest take as long as that.
    depth = max(depth, (512 if gpu.peak == 1024 else 256) // rows)
    return 2 * rows * columns * depth / gpu.peak


def wait_event(wait: Instruction) -> Event:
    name, modifiers = wait.name, wait.modifiers
    if name == "s_waitcnt":
        return Event(
            "wait", pending=(int(modifiers.get("vmcnt", -1)), int(modifiers.get("lgkmcnt", -1)))
        )
    count = wait.operands[0].first if wait.operands else 0
    if name == "s_wait_loadcnt_dscnt":
        return Event("wait", pending=(count >> 8, count & 255))
    return Event(
        "wait", pending=(count if "loadcnt" in name else -1, count if "dscnt" in name else -1)
    )


@functools.cache
def fixed_event(gpu: Gpu, instruction: Instruction) -> Event:
    """Of an instruction that touches no memory."""
    name = instruction.name
    if name.startswith(("v_mfma", "v_wmma")):
        return Event("matrix", matrix_cycles(gpu, name))
    if re.match(r"v_(exp|log|rcp|rsq|sqrt)_", name):
        return Event("vector", gpu.issue * (2 if gpu.peak == 1024 else 4))
    if re.match(r"v_(mul_lo|mul_hi|mad\w*64)_", name):
        return Event("vector", gpu.issue * 4)
    if name.startswith("v_"):
        return Event("packed" if re.match(r"v_pk_\w+_f32", name) else "vector", gpu.issue)
    if name.startswith("s_wait"):
        return wait_event(instruction)
    if name in BARRIERS:
        return Event("barrier")
    if name == "s_nop":
        return Event("scalar", gpu.issue * (instruction.operands[0].first + 1))
    return Event("scalar", 0 if name.startswith(("s_delay", "s_clause")) else gpu.issue)


class Pricing:
    """Turns one wave's steps into events. It remembers the cache lines of the last few loads."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.recent: deque[set[int]] = deque(maxlen=2)

    def load(self, step: Step) -> Event:
        gpu, size = self.gpu, access_bytes(step.instruction.name)
        lines = {at // LINE_BYTES for at in step.addresses if at >= 0}
        fetched = len(lines.difference(*self.recent)) * LINE_BYTES
        self.recent.append(lines)
        # A compute unit's vector cache moves 64 bytes in a cycle.
        return Event("load", max(fetched, size * gpu.lanes) / 64 / gpu.units_together)

    def event(self, step: Step) -> Event:
        if step.instruction.name.startswith("ds_"):
            return lds_event(self.gpu, step)
        return self.load(step) if step.addresses else fixed_event(self.gpu, step.instruction)
