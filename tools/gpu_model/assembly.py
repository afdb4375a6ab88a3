"""Reads one kernel of the compiler's assembly."""

from __future__ import annotations

import functools
import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

VCC, M0, NULL, EXEC = 106, 124, 125, 126
FILES = {"s": 0, "ttmp": 108, "v": 256, "a": 512}
NAMED = {"vcc": (VCC, 2), "vcc_lo": (VCC, 1), "vcc_hi": (VCC + 1, 1), "m0": (M0, 1)}
NAMED |= {"exec": (EXEC, 2), "exec_lo": (EXEC, 1), "exec_hi": (EXEC + 1, 1), "null": (NULL, 1)}
REGISTER = re.compile(r"(s|v|a|ttmp)(?:(\d+)|\[(\d+):(\d+)\])(?:\.[lh])?$")
MODIFIER = re.compile(r"(?<!\S)([a-z]\w*)(?::(\[[^]]*\]|\S+)|\((\d+)\))")


class Operand(NamedTuple):
    """`words` registers from `first` or, with no words, a constant."""

    first: int
    words: int = 0
    negated: bool = False
    absolute: bool = False


@dataclass(frozen=True, eq=False)
class Instruction:
    name: str
    text: str
    operands: tuple[Operand, ...]
    modifiers: dict[str, str]
    twin: Instruction | None  # The second half of a dual issue.

    def number(self, modifier: str) -> int:
        return int(self.modifiers.get(modifier, "0"), 0)


@dataclass(frozen=True)
class Kernel:
    lines: list[str]
    labels: dict[str, int]
    waves_per_simd: int


def parse_operand(text: str) -> Operand:
    bare = text.removeprefix("sext(").lstrip("-").strip("|)")
    signs = text.startswith("-"), "|" in text
    if bare in NAMED:
        return Operand(*NAMED[bare], *signs)
    if match := REGISTER.match(bare):
        first = int(match[2] or match[3])
        return Operand(FILES[match[1]] + first, int(match[4] or first) - first + 1, *signs)
    if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", text):
        return Operand(int(text, 0))
    if re.fullmatch(r"-?\d+\.\d+", text):
        return Operand(int.from_bytes(struct.pack("<f", float(text)), "little"))
    return Operand(0)  # "off", a label, or part of a constant's address.


@functools.cache
def parse(line: str) -> Instruction:
    own, _, second = line.partition(" :: ")
    name, _, rest = own.partition(" ")
    modifiers = {key: value or count for key, value, count in MODIFIER.findall(rest)}
    words = [piece.split()[0] for piece in MODIFIER.sub("", rest).split(",") if piece.strip()]
    name = re.sub(r"_(e32|e64|sdwa)$|_(?:dual|nc|num)(?=_)", "", name)
    operands = tuple(map(parse_operand, words))
    return Instruction(name, rest, operands, modifiers, parse(second) if second else None)


def read_kernel(assembly: str, name: str) -> Kernel:
    start = assembly.index(f"\n{name}:")
    occupancy = re.compile(r"; Occupancy: (\d+)").search(assembly, start)
    assert occupancy is not None
    whole = assembly[start : occupancy.start()]
    lines: list[str] = []
    labels = {}
    for label, line in re.findall(r"^(?:(\S+):|\t([a-z][^;\n]*))", whole, re.MULTILINE):
        if label:
            labels[label] = len(lines)
        else:
            lines.append(line.strip())
    return Kernel(lines, labels, int(occupancy[1]))
