"""What the instructions compute, as far as addresses and branches depend on it."""

from __future__ import annotations

import functools
import math
import operator
import re
import struct
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
WORD = 0xFFFFFFFF

COMPARISONS: dict[str, Function] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "lg": operator.ne,
    "neq": operator.ne,
    "ngt": lambda a, b: not a > b,
    "nlt": lambda a, b: not a < b,
    "nge": lambda a, b: not a >= b,
    "nle": lambda a, b: not a <= b,
    "u": lambda a, b: math.isnan(a) or math.isnan(b),
    "o": lambda a, b: not (math.isnan(a) or math.isnan(b)),
}

# By the name between the unit and the type. Sources are converted to the last type in the name.
FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("mov", "accvgpr_read", "accvgpr_write", "accvgpr_mov"), lambda a: a),
    **dict.fromkeys(("cvt_f32", "sext_i32", "movk"), lambda a: a),
    **dict.fromkeys(("cvt_u32", "cvt_i32", "trunc"), lambda a: int(a) if math.isfinite(a) else 0),
    **dict.fromkeys(("rcp", "rcp_iflag"), lambda a: 1 / a if a else math.inf),
    **dict.fromkeys(("add", "add3", "addc", "addk"), lambda *terms: sum(terms)),
    **dict.fromkeys(("sub", "subb"), lambda a, *rest: a - sum(rest)),
    **dict.fromkeys(("subrev", "subbrev"), lambda a, b, borrow=0: b - a - borrow),
    **dict.fromkeys(("mul", "mul_lo", "mulk", "mul_u32", "mul_i32"), operator.mul),
    **dict.fromkeys(("fma", "fmac", "fmaak", "fmamk", "mac"), lambda a, b, c: a * b + c),
    **dict.fromkeys(("mad", "mad_u32", "mad_i32", "mad_u64", "mad_i64"), lambda a, b, c: a * b + c),
    **dict.fromkeys(("max", "max3"), max),
    **dict.fromkeys(("min", "min3"), min),
    **dict.fromkeys(("andn2", "and_not1"), lambda a, b: a & ~b),
    **dict.fromkeys(("orn2", "or_not1"), lambda a, b: a | ~b),
    **dict.fromkeys(("or", "or3"), lambda a, b, c=0: a | b | c),
    **dict.fromkeys(("xor", "xor3"), lambda a, b, c=0: a ^ b ^ c),
    **dict.fromkeys(("lshr", "ashr"), lambda a, b: a >> (b & 63)),
    **dict.fromkeys(("lshrrev", "ashrrev"), lambda a, b: b >> (a & 63)),
    **dict.fromkeys(("brev", "bfrev"), lambda a: int(f"{a:032b}"[::-1], 2)),
    "mul_hi": lambda a, b: a * b >> 32,
    "and": operator.and_,
    "not": operator.invert,
    "abs": abs,
    "lshl": lambda a, b: a << (b & 63),
    "lshlrev": lambda a, b: b << (a & 63),
    "lshl_add": lambda a, b, c: (a << (b & 31)) + c,
    "add_lshl": lambda a, b, c: a + b << (c & 31),
    "lshl_or": lambda a, b, c: a << (b & 31) | c,
    "and_or": lambda a, b, c: a & b | c,
    "xad": lambda a, b, c: (a ^ b) + c,
    "bfi": lambda a, b, c: a & b | ~a & c,
    "bfe": lambda a, b, c=None: a >> (b & 31) & (1 << (b >> 16 & 127 if c is None else c & 31)) - 1,
    "cndmask": lambda a, b, chosen: b if chosen else a,
    "cselect": lambda a, b, chosen: a if chosen else b,
}

# These work on operands' values, which the model takes to be zeros.
ON_DATA = re.compile(r"mfma|wmma|dot2|_pk_(?!mov)|[bfu]16|f64|_perm|dpp|div_|exp|log|ubyte|_mix")


def truth_table(table: int) -> Function:
    """For v_bitop3."""

    def function(a: int, b: int, c: int) -> int:
        rows = (row for row in range(8) if table >> row & 1)
        return sum(
            (a if r & 4 else ~a) & (b if r & 2 else ~b) & (c if r & 1 else ~c) & WORD for r in rows
        )

    return function


@functools.cache
def decoder(type_name: str) -> Function:
    """From a register's bits to a number."""
    bits = int(type_name[1:])
    mask, sign = (1 << bits) - 1, 1 << bits - 1
    if type_name[0] == "f":
        return lambda word: struct.unpack("<f", struct.pack("<I", word & WORD))[0]
    if type_name[0] == "i":
        return lambda word: (word & mask ^ sign) - sign
    return lambda word: word & mask


def float_bits(value: float) -> int:
    if abs(value) > 3.4028235e38:
        value = math.copysign(math.inf, value)
    return int.from_bytes(struct.pack("<f", value), "little")
