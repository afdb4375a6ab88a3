#!/usr/bin/env python3
"""Fails if a GPU kernel spills, races at a barrier, or lacks the instructions it is tuned for."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

# From AMD's ISA manuals, and on purpose not from the kernels' own table.
MATRIX_TYPES = {
    r"gfx908": {"f16", "bf16", "f32"},
    r"gfx90a|gfx942|gfx950": {"f16", "bf16", "f32", "f64"},
    r"gfx1[12]..": {"f16", "bf16"},
}
PACKED_DOT = r"gfx906|gfx101[12]|gfx103."
TILED = re.compile(r"rocd_(?:attention|backward|decode|gemm|matmul)\w*_(b?f\d\d)")
SKINNY = re.compile(r"rocd_quantized_skinny_(b?f\d\d)")
LDS_LIMIT = 64 << 10


def matrix_types(target: str) -> set[str]:
    return next(
        (types for pattern, types in MATRIX_TYPES.items() if re.fullmatch(pattern, target)), set()
    )


def faults(target: str, kernels: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    if not any(map(TILED.fullmatch, kernels)):
        yield "the report has no tiled kernel"
    for name, row in kernels.items():
        if row["scratch_bytes"]:
            yield f"{name} spills {row['scratch_bytes']} bytes to scratch"
        if row["lds_bytes"] > LDS_LIMIT:
            yield f"{name} needs {row['lds_bytes']} bytes of LDS, limit {LDS_LIMIT}"
        if row["unguarded"]:
            yield f"{name} reaches {row['unguarded']} barriers without waiting for LDS"
        skinny = SKINNY.fullmatch(name)
        if skinny and skinny[1] in matrix_types(target) and not row["matrix"]:
            yield f"{name} has no matrix instruction"
        if not (tiled := TILED.fullmatch(name)):
            continue
        if tiled[1] in matrix_types(target) and not row["matrix"]:
            yield f"{name} has no matrix instruction"
        if tiled[1] == "f16" and re.fullmatch(PACKED_DOT, target) and not row["dot"]:
            yield f"{name} has no packed dot product"
        if not row["wide_load"]:
            yield f"{name} has no 16-byte load"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="TARGET.json")
    reports = parser.parse_args().reports
    found = [
        f"{report.stem}: {fault}"
        for report in reports
        for fault in faults(report.stem, json.loads(report.read_text()))
    ]
    print(*found, f"{len(reports)} targets, {len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    raise SystemExit(main())
