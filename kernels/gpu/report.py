#!/usr/bin/env python3
"""Reports what each GPU kernel needs and which instructions it has, from the compiler's assembly.

tools/gpu_model estimates what they cost.
"""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path

RESOURCES = {
    "vgprs": "TotalNumVgprs|NumVgprs",
    "sgprs": "TotalNumSgprs|NumSgprs",
    "lds_bytes": "LDSByteSize",
    "scratch_bytes": "ScratchSize",
    "occupancy": "Occupancy",
    "code_bytes": "codeLenInByte",
}

USES = {
    "matrix": r"\tv_(mfma|wmma)",
    "dot": r"\tv_(dual_)?dot2",
    "wide_load": r"\tglobal_load_(dwordx4|b128)",
}

KERNEL = re.compile(
    r"^(rocd_\w+):.*?^\.Lfunc_end\d+:(.*?; Occupancy: \d+)", re.MULTILINE | re.DOTALL
)
BLOCK = re.compile(r"^(?:\.L(BB\w+):|; %bb\.\d+:)", re.MULTILINE)
LDS_ACCESS = re.compile(r"\tds_(?:read|load|write|store)")  # Exchanges touch no memory.
LDS_WAIT = re.compile(r"lgkmcnt\(0\)|dscnt 0x0\b")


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
    uses = {name: int(re.search(pattern, body) is not None) for name, pattern in USES.items()}
    return row | uses | {"unguarded": unguarded_barriers(body)}


def read_kernels(assembly: str) -> dict[str, dict[str, int]]:
    return {match[1]: describe(match[0], match[2]) for match in KERNEL.finditer(assembly)}


def as_table(kernels: dict[str, dict[str, int]]) -> str:
    columns = [*RESOURCES, *USES, "unguarded"]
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
