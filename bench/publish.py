"""Writes a run's table into docs/performance.md, and draws its chart beside it."""

from __future__ import annotations

import argparse
import json
import math
import sys
from html import escape
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BEGIN, END = "<!-- bench/publish.py writes from here -->\n", "<!-- to here -->\n"
CHART = "performance.svg"

WIDTH, ROW_HEIGHT, TOP = 860, 17, 54
AGAINST_X, PLOT_LEFT, PLOT_RIGHT = 176, 350, 790
FASTER, SLOWER, INK, FAINT = "#2a6fb0", "#d9730d", "#24292f", "#d8dee4"


def is_peer(name: str) -> bool:
    """What a case is compared with is a peer, or else another case."""
    return bool(name) and "/" not in name


def comparison(cells: dict[str, str]) -> str:
    against = cells["Against"]
    return f"{cells['Ratio']} {against if is_peer(against) else f'`{against}`'}"


def markdown(run: dict[str, Any]) -> str:
    lines = [f"![Each ratio to the fastest peer, on a logarithmic scale]({CHART})", ""]
    lines += ["| Case | Speed (of limit) | Ratio |", "|---|--:|---|"]
    for case, group in groupby((row["cells"] for row in run["rows"]), itemgetter("Case")):
        rows = list(group)
        speed, share = rows[0]["Speed"], rows[0]["Of limit"]
        # The share says the same as a ratio to the limit.
        rows = [r for r in rows if r["Ratio"] and not (share and r["Against"].startswith("limit/"))]
        ratios = ", ".join(map(comparison, rows))
        lines.append(f"| `{case}` | {speed}{f' ({share})' if share else ''} | {ratios} |")
    lines += ["", "| Measured with | |", "|---|---|"]
    lines += [f"| {label} | {text} |" for label, text in run["header"]]
    return "\n".join(lines) + "\n"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    ends = f'x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"'
    return f'<line {ends} stroke="{colour}" stroke-width="{width}"/>'


def chart(run: dict[str, Any]) -> str:
    """Bars start at 1x, so one that points left is slower than the peer."""
    rows = [row for row in run["rows"] if row["ratio"] and is_peer(row["cells"]["Against"])]
    values = [1, *(row["ratio"] for row in rows)]
    low, high = math.floor(math.log2(min(values))), math.floor(math.log2(max(values))) + 1
    bottom = TOP + ROW_HEIGHT * len(rows)

    def x_of(ratio: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (math.log2(ratio) - low) / (high - low)

    title = f"Speed as a ratio, in one run: {dict(run['header'])['Device']}"
    parts = [f'<g font-weight="bold">{text(12, 18, title)}</g>']
    parts += [text(12, TOP - 10, "Case"), text(AGAINST_X, TOP - 10, "Against")]
    for power in range(low, high + 1):
        x = x_of(2.0**power)
        parts += [line(x, TOP, x, bottom, FAINT), text(x, TOP - 10, f"{2.0**power:g}x", "middle")]

    family = None
    for index, row in enumerate(rows):
        cells, ratio = row["cells"], row["ratio"]
        top = TOP + ROW_HEIGHT * index
        y = top + ROW_HEIGHT / 2
        if family != (family := cells["Case"].split("/")[0]):
            parts.append(line(12, top, WIDTH - 12, top, FAINT))
        parts += [
            text(12, y, cells["Case"]),
            text(AGAINST_X, y, cells["Against"]),
            line(x_of(1), y, x_of(ratio), y, FASTER if ratio >= 1 else SLOWER, 10),
            text(WIDTH - 12, y, cells["Ratio"], "end"),
        ]
    size = f'width="{WIDTH}" height="{bottom + 12}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def publish(run: dict[str, Any], page: Path) -> None:
    if not run.get("publishable"):
        raise ValueError(
            "the page takes only a whole run on the CPU, with peers, of the standard shapes,"
            " in which nothing failed"
        )
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} lacks the lines {BEGIN.strip()} and {END.strip()}")
    drawing, table = chart(run), markdown(run)
    page.with_name(CHART).write_text(drawing)
    page.write_text(f"{before}{BEGIN}\n{table}\n{END}{after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, default=ROOT / "build/bench.json")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    options = parser.parse_args()
    try:
        publish(json.loads(options.run.read_text()), options.page)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot publish {options.run}: {error}")


if __name__ == "__main__":
    main()
