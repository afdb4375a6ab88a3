#!/usr/bin/env python3
"""Reports what each GPU kernel needs and does, from the compiler's assembly.

The main loop is the outermost loop with the most multiplications. Its counts are of instructions
as written, so they include nested loops once, and the paths for rare options.
"""

from __future__ import annotations

import argparse
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

RESOURCES = {
    "vgprs": "TotalNumVgprs|NumVgprs",
    "sgprs": "TotalNumSgprs|NumSgprs",
    "lds_bytes": "LDSByteSize",
    "scratch_bytes": "ScratchSize",
    "occupancy": "Occupancy",
    "code_bytes": "codeLenInByte",
}

# The first pattern that matches classifies an instruction.
KINDS = {
    "matrix": r"v_(mfma|wmma)",
    "dot": r"v_(dual_)?dot2",
    "fma": r"v_(dual_|pk_)?(fma|mad_mix)",
    "vector": r"v_",
    "lds_read": r"ds_(read|load)",
    "lds_write": r"ds_(write|store)",
    "exchange": r"ds_",
    "wide_load": r"global_load_(dwordx4|b128)",
    "load": r"(global|flat|buffer|scratch)_load",
    "barrier": r"s_barrier(_wait)?$",
}

KERNEL = re.compile(
    r"^(rocd_\w+):.*?^\.Lfunc_end\d+:(.*?; Occupancy: \d+)", re.MULTILINE | re.DOTALL
)
BLOCK = re.compile(r"^(?:\.L(BB\w+):|; %bb\.\d+:)", re.MULTILINE)
INSTRUCTION = re.compile(r"^\t([a-z]\w+)", re.MULTILINE)
LDS_ACCESS = re.compile(r"\tds_(?:read|load|write|store)")  # Exchanges touch no memory.
LDS_WAIT = re.compile(r"lgkmcnt\(0\)|dscnt 0x0\b")
KIND = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in KINDS.items()))


def count_kinds(code: str) -> Counter[str]:
    matches = map(KIND.match, INSTRUCTION.findall(code))
    return Counter(match.lastgroup for match in matches if match and match.lastgroup)


def outermost_loops(body: str) -> list[Counter[str]]:
    """Follows the comments with which LLVM places each basic block in its loop."""
    pieces = BLOCK.split(body)
    parents: dict[str, str] = {}
    blocks: list[tuple[str, str]] = []
    for label, code in zip(pieces[1::2], pieces[2::2]):
        if member := re.search(r"in Loop: Header=(\w+)", code):
            blocks.append((member[1], code))
        elif "Loop Header" in code:
            blocks.append((label, code))
            if parent := re.search(r"Parent Loop (\w+) Depth=1", code):
                parents[label] = parent[1]
    loops: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for header, code in blocks:
        loops[parents.get(header, header)] += count_kinds(code)
    return list(loops.values())


def unguarded_barriers(body: str) -> int:
    """Barriers that their basic block may reach with an LDS access still pending."""
    count = 0
    for block in BLOCK.split(body)[::2]:
        for before in re.split(r"\ts_barrier(?:_signal)?\b", block)[:-1]:
            count += not LDS_WAIT.search(LDS_ACCESS.split(before)[-1])
    return count


def describe(body: str, summary: str) -> dict[str, int]:
    row = {}
    for name, labels in RESOURCES.items():
        row[name] = max(map(int, re.findall(rf"; (?:{labels})(?::| =) (\d+)", summary)))
    loop = max(
        outermost_loops(body),
        key=lambda counts: (counts["matrix"], counts["dot"] + counts["fma"]),
        default=Counter[str](),
    )
    return row | {kind: loop[kind] for kind in KINDS} | {"unguarded": unguarded_barriers(body)}


def read_kernels(assembly: str) -> dict[str, dict[str, int]]:
    return {match[1]: describe(match[0], match[2]) for match in KERNEL.finditer(assembly)}


def as_table(kernels: dict[str, dict[str, int]]) -> str:
    columns = [*RESOURCES, *KINDS, "unguarded"]
    width = max(map(len, kernels))
    lines = [" ".join(["kernel".ljust(width), *columns])]
    for name, row in kernels.items():
        cells = (str(row[column]).rjust(len(column)) for column in columns)
        lines.append(" ".join([name.ljust(width), *cells]))
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assemblies", type=Path, nargs="+")
    parser.add_argument("table", type=Path, help="written for people, with a .json twin")
    arguments = parser.parse_args()
    kernels = read_kernels("".join(path.read_text() for path in arguments.assemblies))
    if not kernels:
        parser.error(f"{arguments.assemblies[0]} holds no kernel")
    arguments.table.write_text(as_table(kernels))
    arguments.table.with_suffix(".json").write_text(json.dumps(kernels, indent=1))


if __name__ == "__main__":
    main()
