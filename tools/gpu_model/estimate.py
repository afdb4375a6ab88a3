"""A kernel's hot loop, and the share of a GPU's peak that it allows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .assembly import Kernel
from .hardware import BARRIERS, SIMDS, Gpu, Pricing
from .schedule import Loop, busy_cycles, simulate
from .wave import ModelError, Wave

CACHE_LATENCY, MEMORY_LATENCY = 400, 1200


@dataclass(frozen=True)
class Part:
    """Workgroups that are alike. The two launches differ only in how long the main loop runs."""

    short: bytes
    long: bytes
    workgroups: float


@dataclass(frozen=True)
class Estimate:
    bound: float
    limiter: str
    simulated: float
    conflicts: float  # Their share of LDS's cycles.
    counts: dict[str, int]  # Of one wave's instructions, between the two launches.


def hot_loop(gpu: Gpu, kernel: Kernel, part: Part, wave: int) -> Loop:
    """From the branch at which the two launches part, until the longer takes it as the shorter did."""
    short, long = (Wave(kernel, each, gpu.lanes, wave).run() for each in (part.short, part.long))
    barriers = branch = 0
    for way_out, first in zip(short, long):
        if way_out.place != first.place:
            break
        barriers += first.instruction.name in BARRIERS
        branch = first.place
    else:
        raise ModelError("the two launches take the same path")
    body = [first]
    for step in long:
        if (body[-1].place, step.place) == (branch, way_out.place):
            return Loop(barriers, list(map(Pricing(gpu).event, body)))
        body.append(step)
    raise ModelError("the two launches differ in more than the trips of one loop")


def resident_workgroups(gpu: Gpu, kernel: Kernel, threads: int) -> int:
    return max(1, kernel.waves_per_simd * SIMDS * gpu.lanes // threads)


def estimate(
    gpu: Gpu, kernel: Kernel, threads: int, parts: Sequence[Part], work: float, streams: bool
) -> Estimate:
    """`work` is what the longer launches do more: bytes if the kernel `streams`, else FLOP."""
    size, resident = threads // gpu.lanes, resident_workgroups(gpu, kernel, threads)
    ideal = work / (gpu.bytes_per_cycle if streams else SIMDS * gpu.peak)
    latency = MEMORY_LATENCY if streams else CACHE_LATENCY
    busy = dict.fromkeys(("matrix", "vector", "lds", "load"), 0.0) | {"memory": ideal * streams}
    cycles = conflicts = 0.0
    counts: Counter[str] = Counter()
    for part in parts:
        first, last = (hot_loop(gpu, kernel, part, wave) for wave in (0, size - 1))
        loops = [first] * (size // 2) + [last] * (size - size // 2)
        bodies = [loop.body for loop in loops]
        for unit, each in busy_cycles(gpu, bodies).items():
            busy[unit] += each * part.workgroups
        conflicts += sum(event.conflicts for body in bodies for event in body) * part.workgroups
        counts += Counter(event.kind for event in last.body)
        cycles += simulate(gpu, loops, resident, latency) * part.workgroups
    limiter = max(busy, key=lambda unit: busy[unit])
    return Estimate(
        bound=ideal / busy[limiter],
        limiter=limiter,
        simulated=ideal / max(cycles, busy[limiter]),
        conflicts=conflicts / (busy["lds"] or 1),
        counts=dict(counts),
    )
