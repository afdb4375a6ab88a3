"""How long workgroups take on one compute unit, and how evenly a grid loads the GPU."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .hardware import SIMDS, Event, Gpu

LDS_LATENCY = 64
TIMED_TRIPS = 4
LONGEST_RUN = 8  # Of instructions that are simulated as one.


class Loop(NamedTuple):
    barriers_before: int  # They can put a workgroup's waves in different phases.
    body: list[Event]


def busy_cycles(gpu: Gpu, waves: Iterable[Sequence[Event]]) -> dict[str, float]:
    """Of each unit, if the waves are spread evenly over the SIMDs."""
    cycles: dict[str, float] = dict.fromkeys(("matrix", "vector", "packed", "lds", "load"), 0)
    counts: Counter[str] = Counter()
    for events in waves:
        for event in events:
            cycles[event.kind] = cycles.get(event.kind, 0) + event.cycles
            counts[event.kind] += 1
    # CDNA's vector unit works beside its matrix unit, except on packed f32. RDNA's does not.
    issuing = gpu.issue * counts["matrix"] if gpu.lanes == 64 else cycles["matrix"]
    return {
        "matrix": (cycles["matrix"] + cycles["packed"]) / SIMDS,
        "vector": (cycles["vector"] + cycles["packed"] + issuing) / SIMDS,
        "lds": cycles["lds"],
        "load": cycles["load"],
    }


def shortened(events: Iterable[Event]) -> list[Event]:
    result: list[Event] = []
    for event in events:
        last = result[-1] if result else None
        if event.kind == "scalar" and event.cycles == 0:
            continue
        if (
            last is not None
            and last.kind == event.kind in ("vector", "scalar")
            and last.cycles < LONGEST_RUN * 4
        ):
            result[-1] = Event(last.kind, last.cycles + event.cycles)
        else:
            result.append(event)
    return result


def simulate(gpu: Gpu, loops: Sequence[Loop], workgroups: int, latency: int) -> float:
    """The cycles for each trip of a workgroup, while that many share a unit and none ends.

    Each wave issues in order, and the oldest goes first.
    """
    size = len(loops)
    count = size * workgroups
    bodies = [shortened(loop.body) for loop in loops]
    places = [-loops[wave % size].barriers_before for wave in range(count)]
    trip = sum(map(len, bodies)) * workgroups
    done, warm = sum(places), 0.0
    loads: list[list[float]] = [[] for _ in range(count)]
    accesses: list[list[float]] = [[] for _ in range(count)]
    arrived: list[list[int]] = [[] for _ in range(workgroups)]
    vector, matrix = [0.0] * SIMDS, [0.0] * SIMDS  # When each is next free.
    lds = cache = now = 0.0
    ready = [(0.0, wave) for wave in range(count)]
    while done < trip * (1 + TIMED_TRIPS):
        now, wave = heapq.heappop(ready)
        warm = now if done <= trip else warm
        body, place, simd = bodies[wave % size], places[wave], wave % SIMDS
        kind, cycles, _, pending = body[place % len(body)] if place >= 0 else Event("barrier")
        if kind in ("matrix", "packed"):
            if matrix[simd] > now and gpu.lanes == 64:  # Other waves may use the vector unit.
                heapq.heappush(ready, (matrix[simd], wave))
                continue
            start = max(now, vector[simd])
            matrix[simd] = start + cycles
            now = vector[simd] = start + (gpu.issue if gpu.lanes == 64 else cycles)
        elif kind == "vector":
            now = vector[simd] = max(now, vector[simd]) + cycles
        elif kind == "lds":
            lds = max(now, lds) + cycles
            accesses[wave].append(lds + LDS_LATENCY)
            now += gpu.issue
        elif kind == "load":
            cache = max(now, cache) + cycles
            loads[wave].append(cache + latency)
            now += gpu.issue
        elif kind == "wait":
            for ends, most in zip((loads[wave], accesses[wave]), pending):
                if 0 <= most < len(ends):
                    now = max(now, ends[-most - 1])
        else:
            now += cycles
        places[wave] += 1
        done += 1
        released = [wave]
        if kind == "barrier":
            arrived[wave // size].append(wave)
            if len(arrived[wave // size]) < size:
                continue
            released, arrived[wave // size] = arrived[wave // size], []
        for each in released:
            heapq.heappush(ready, (now, each))
    return (min([now, *(time for time, _ in ready)]) - warm) / TIMED_TRIPS / workgroups


def balance(work: Sequence[int], units: int, room: int) -> float:
    """The mean over the most work of a unit, each of which holds `room` workgroups at once.

    Workgroups are dealt out in turn while there is room, and then go to the unit that is least busy.
    """
    totals = [sum(work[unit : units * room : units]) for unit in range(units)]
    heapq.heapify(totals)
    for each in work[units * room :]:
        heapq.heapreplace(totals, totals[0] + each)
    return sum(totals) / units / max(totals)
