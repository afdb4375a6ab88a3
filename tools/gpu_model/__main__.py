"""Writes one GPU's estimates as a table, with a .json twin."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from .assembly import read_kernel
from .estimate import Part, estimate, resident_workgroups
from .hardware import GPUS, Gpu
from .schedule import balance

SHARES = ("bound", "simulated", "conflicts", "balance")
COUNTS = ("matrix", "vector", "lds", "load", "wait", "barrier")


def row_of(gpu: Gpu, assembly: str, case: dict[str, Any]) -> dict[str, Any]:
    kernel = read_kernel(assembly, case["kernel"])
    parts = [Part(bytes(p["short"]), bytes(p["long"]), p["workgroups"]) for p in case["parts"]]
    found = estimate(gpu, kernel, case["threads"], parts, case["work"], case["streams"])
    room = resident_workgroups(gpu, kernel, case["threads"])
    evenness = balance(case["grid"], gpu.compute_units // gpu.units_together, room)
    shares = found.bound, found.simulated, found.conflicts, evenness
    counts = found.counts | {
        "vector": found.counts.get("vector", 0) + found.counts.get("packed", 0)
    }
    return (
        {"kernel": case["kernel"], "limiter": found.limiter}
        | {name: round(100 * share) for name, share in zip(SHARES, shares)}
        | {name: counts.get(name, 0) for name in COUNTS}
    )


def as_table(gpu: Gpu, rows: dict[str, dict[str, Any]]) -> str:
    lines = [f"Estimates for {gpu.card}, in percent; no GPU measured them.", ""]
    lines.append(f"{'case':22}" + "".join(f"{name:>10}" for name in ("limiter", *SHARES, *COUNTS)))
    for name, row in rows.items():
        lines.append(f"{name:22}" + "".join(f"{row[c]:>10}" for c in ("limiter", *SHARES, *COUNTS)))
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=GPUS)
    parser.add_argument("launches", type=Path, help="as plan.py saves them")
    parser.add_argument("assemblies", type=Path, nargs="+")
    parser.add_argument("table", type=Path)
    arguments = parser.parse_args()
    gpu = GPUS[arguments.target]
    cases = json.loads(arguments.launches.read_bytes())
    assembly = "".join(path.read_text() for path in arguments.assemblies)
    rows = {case["name"]: row_of(gpu, assembly, case) for case in cases}
    arguments.table.write_text(as_table(gpu, rows))
    arguments.table.with_suffix(".json").write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
