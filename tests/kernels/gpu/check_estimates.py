#!/usr/bin/env python3
"""Fails if an estimated bound or balance has fallen below the one that estimates.json records."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

RECORD = Path(__file__).with_name("estimates.json")
KEPT = ("bound", "balance")
SLACK = 2  # Points, for what an unrelated edit does to the compiler's choices.

Rows = Mapping[str, Mapping[str, int]]


def regressions(recorded: Rows, rows: Rows) -> Iterator[str]:
    for case in sorted(recorded.keys() ^ rows.keys()):
        yield f"{case} is only in the {'record' if case in recorded else 'estimates'}"
    for case in sorted(recorded.keys() & rows.keys()):
        for figure, was in recorded[case].items():
            if rows[case][figure] < was - SLACK:
                yield f"{case}: the {figure} fell from {was}% to {rows[case][figure]}%"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="take these figures as the new floor")
    parser.add_argument("estimates", nargs="+", type=Path, metavar="TARGET-estimates.json")
    arguments = parser.parse_args()
    rows = {
        f"{path.stem.removesuffix('-estimates')} {case}": {figure: row[figure] for figure in KEPT}
        for path in arguments.estimates
        for case, row in json.loads(path.read_text()).items()
    }
    recorded = json.loads(RECORD.read_text())
    targets = {case.split()[0] for case in rows}
    built = {case: row for case, row in recorded.items() if case.split()[0] in targets}
    if arguments.record:
        others = {case: row for case, row in recorded.items() if case not in built}
        lines = (
            f"{json.dumps(case)}: {json.dumps(row)}"
            for case, row in sorted((others | rows).items())
        )
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return 0
    found = list(regressions(built, rows))
    print(*found, f"{len(rows)} estimates, {len(found)} regressions", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    raise SystemExit(main())
