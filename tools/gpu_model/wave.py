"""Runs one wave of the first workgroup, to learn its path and its lanes' addresses.

Memory other than the arguments holds zeros. What an instruction that is not modelled writes is
unknown, and a branch or an address that depends on it is an error.
"""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .arithmetic import (
    COMPARISONS,
    FUNCTIONS,
    ON_DATA,
    WORD,
    Function,
    decoder,
    float_bits,
    truth_table,
)
from .assembly import EXEC, FILES, NULL, VCC, Instruction, Kernel, Operand, parse

Value = int | list[int] | None  # The same in every lane, one for each, or unknown.

MOST_STEPS = 500_000
SCC = Operand(128, 1)
CONSTANTS_ADDRESS = 1 << 44
NO_EFFECT = re.compile(r"s_(wait|nop|barrier|clause|delay|sendmsg|inst_|setprio|set_inst)|v_nop")
MEMORY = re.compile(r"(ds|global|buffer|flat|scratch)_")
TYPED = re.compile(r"([sv])_(\w+?)_([biuf]\d+)$")
KEEPS_SCC = re.compile(r"mov|mul|cselect|cvt|sext|brev")


class ModelError(Exception):
    pass


class Step(NamedTuple):
    place: int
    instruction: Instruction
    addresses: tuple[int, ...] = ()  # Of a memory access, by lane, with -1 for an idle one.


@functools.cache
def role_of(instruction: Instruction) -> str:
    name = instruction.name
    if name == "s_endpgm":
        return "end"
    if NO_EFFECT.match(name):
        return "none"
    if MEMORY.match(name):
        return "memory"
    if "branch" in name:
        return "branch"
    return "data" if data_registers(instruction) else "compute"


@functools.cache
def data_registers(instruction: Instruction) -> tuple[int, ...]:
    """If there are any and all hold 0, so does the result, which is among them."""
    if instruction.name[0] != "v" or instruction.twin:
        return ()
    if ON_DATA.search(instruction.name) and "cmp" not in instruction.name:
        target = instruction.operands[0]
        return tuple(range(target.first, target.first + target.words))
    keeps_zeros = instruction.name in ("v_fmac_f32", "v_mac_f32", "v_and_b32", "v_lshlrev_b32")
    if keeps_zeros and instruction.operands[-1].words:
        return tuple(operand.first for operand in instruction.operands if operand.words)
    return ()


def lanewise(function: Function, *values: Value) -> Any:
    if None in values:
        return None
    if list not in map(type, values):
        return function(*values)
    return list(map(function, *(v if isinstance(v, list) else itertools.repeat(v) for v in values)))


class Wave:
    def __init__(self, kernel: Kernel, arguments: bytes, lanes: int, index: int) -> None:
        self.kernel, self.arguments, self.lanes = kernel, arguments, lanes
        self.all_lanes = (1 << lanes) - 1
        self.exec, self.vcc = Operand(EXEC, lanes // 32), Operand(VCC, lanes // 32)
        # The arguments are at address 0, and every index of the workgroup is 0.
        self.registers: list[Value] = [0] * 768
        self.registers[FILES["v"]] = list(range(index * lanes, (index + 1) * lanes))
        self.write(self.exec, self.all_lanes)

    def read(self, operand: Operand) -> Value:
        first, words, negated, absolute = operand
        if words == 0:
            return first
        value = self.registers[first]
        if words > 1 and first != NULL:
            value = lanewise(lambda low, high: low | high << 32, value, self.registers[first + 1])
        if negated or absolute:
            value = lanewise(lambda x: x & ~(absolute << 31) ^ negated << 31, value)
        return value  # type: ignore[no-any-return,unused-ignore]

    def known(self, operand: Operand, instruction: Instruction | None = None) -> Any:
        if (value := self.read(operand)) is None:
            raise ModelError(f"{instruction or 'exec'} depends on something that is not modelled")
        return value

    def bits(self, mask: Value) -> Value:
        if not isinstance(mask, int) or mask & self.all_lanes == 0:
            return mask and 0
        return [mask >> lane & 1 for lane in range(self.lanes)]

    def mask_of(self, flags: Any) -> Value:
        if isinstance(flags, list):
            flags = sum(1 << lane for lane, flag in enumerate(flags) if flag)
        elif flags is not None:
            flags = self.all_lanes * bool(flags)
        return lanewise(lambda a, b: a & b, flags, self.read(self.exec))  # type: ignore[no-any-return]

    def write(self, operand: Operand, value: Value) -> None:
        if operand.first == NULL:
            return
        active = self.known(self.exec) if operand.first >= FILES["v"] else self.all_lanes
        for at in range(operand.first, operand.first + operand.words):
            shift = 32 * (at - operand.first)
            word = lanewise(lambda x, by=shift: x >> by & WORD, value) if value else value
            if active != self.all_lanes and word != self.registers[at]:
                word = lanewise(FUNCTIONS["cndmask"], self.registers[at], word, self.bits(active))
            if isinstance(word, list) and word.count(word[0]) == self.lanes:
                word = word[0]
            self.registers[at] = word

    def run(self) -> Iterator[Step]:
        place = 0
        for _ in range(MOST_STEPS):
            instruction = parse(self.kernel.lines[place])
            role = role_of(instruction)
            yield Step(place, instruction, self.access(instruction) if role == "memory" else ())
            if role == "end":
                return
            place += 1
            if role == "branch" and self.is_taken(instruction):
                place = self.kernel.labels[instruction.text]
            elif role == "compute" or (role == "data" and not self.has_only_zeros(instruction)):
                halves = (instruction, instruction.twin) if instruction.twin else (instruction,)
                for operand, value in [each for half in halves for each in self.results(half)]:
                    self.write(operand, value)
        raise ModelError("the wave does not end")

    def has_only_zeros(self, instruction: Instruction) -> bool:
        """Then it changes nothing, which is so for most of a kernel's work."""
        return all(self.registers[at] == 0 for at in data_registers(instruction))

    def is_taken(self, branch: Instruction) -> bool:
        if branch.name == "s_branch":
            return True
        tested = {"scc": SCC, "vcc": self.vcc, "exe": self.exec}[branch.name[10:13]]
        return bool(self.known(tested, branch)) == branch.name.endswith(("1", "nz"))

    def access(self, instruction: Instruction) -> tuple[int, ...]:
        name, operands = instruction.name, instruction.operands
        to_lds = "_lds" in name or instruction.text.endswith(" lds")
        has_result = bool(re.search("load|read|permute|swizzle", name)) and not to_lds
        address: Value = 0
        if name.startswith("ds_"):
            address = (
                0
                if re.search("permute|swizzle", name)
                else self.known(operands[has_result], instruction)
            )
        elif name.startswith("global_"):
            parts = (self.known(each, instruction) for each in (operands[has_result], operands[-1]))
            address = lanewise(lambda a, b: a + b + instruction.number("offset"), *parts)
        if has_result:
            self.write(
                operands[0],
                0 if name.startswith(("ds_", "buffer_")) else self.load(address, operands[0].words),
            )
        lanes = address if isinstance(address, list) else [address or 0] * self.lanes
        if (active := self.known(self.exec)) == self.all_lanes:
            return tuple(lanes)
        return tuple(at if active >> lane & 1 else -1 for lane, at in enumerate(lanes))

    def load(self, address: Value, words: int) -> Value:
        def one(at: int) -> int:
            return int.from_bytes(self.arguments[at : at + 4 * words], "little")

        return lanewise(one, address)  # type: ignore[no-any-return]

    def results(self, instruction: Instruction) -> list[tuple[Operand, Value]]:
        name, (target, *sources) = instruction.name, instruction.operands
        if name.startswith("s_load"):
            terms = [self.read(source) for source in sources]
            address = lanewise(FUNCTIONS["add"], *terms, instruction.number("offset"))
            return [(target, self.load(address, target.words))]
        if name == "s_getpc_b64":
            return [(target, CONSTANTS_ADDRESS)]
        if name.startswith(("v_readfirstlane", "v_readlane")):
            value, active = self.read(sources[0]), self.known(self.exec) or 1
            lane = self.known(sources[1]) if sources[1:] else (active & -active).bit_length() - 1
            return [(target, value[lane] if isinstance(value, list) else value)]
        if name == "v_writelane_b32":  # A scalar register that is spilled.
            chosen = self.bits(1 << self.known(sources[1]))
            return [
                (
                    target,
                    lanewise(
                        FUNCTIONS["cndmask"], self.read(target), self.read(sources[0]), chosen
                    ),
                )
            ]
        if name == "v_pk_mov_b32":  # gfx90a's move of 64 bits.
            chosen_words = json.loads(instruction.modifiers.get("op_sel", "[0,0]"))
            low, high = (
                self.read(s._replace(first=s.first + i, words=1) if s.words else s)
                for s, i in zip(sources, chosen_words)
            )
            return [(target, lanewise(lambda a, b: a & WORD | b << 32, low, high))]
        if name[0] == "v" and ON_DATA.search(name):
            return [(target, 0)]
        typed = TYPED.match(
            name.replace("_co_ci_", "c_").replace("_co_", "_").replace("subc", "subb")
        )
        if typed is None:
            return [(target, None)]
        if typed[2].startswith("cmp"):
            return self.compare(instruction, typed[2], typed[3])
        if typed[2].endswith("_saveexec"):
            saved = self.read(self.exec)
            mask = lanewise(
                FUNCTIONS[typed[2].removesuffix("_saveexec")], self.read(sources[0]), saved
            )
            return [(target, saved), (self.exec, mask), (SCC, lanewise(bool, mask))]
        return self.compute(instruction, typed[2], typed[3])

    def sources(self, instruction: Instruction, operands: list[Operand]) -> list[Value]:
        values = [self.read(operand) for operand in operands]
        for at in range(2) if "src0_sel" in instruction.modifiers else ():
            part, _, index = instruction.modifiers.get(f"src{at}_sel", "").partition("_")
            if index:
                size = 8 if part == "BYTE" else 16
                values[at] = lanewise(FUNCTIONS["bfe"], values[at], size * int(index), size)
        return values

    def compare(
        self, instruction: Instruction, stem: str, type_name: str
    ) -> list[tuple[Operand, Value]]:
        test, decode = COMPARISONS.get(stem.partition("_")[2]), decoder(type_name)
        a, b = self.sources(instruction, list(instruction.operands[-2:]))
        if stem.startswith("cmpk") and type_name[0] == "i":
            b = lanewise(decoder("i16"), b)
        flags = test and lanewise(lambda x, y: int(test(decode(x), decode(y))), a, b)
        if instruction.name[0] == "s":
            return [(SCC, flags)]
        targets = [*instruction.operands[:-2], *[self.exec] * stem.startswith("cmpx")]
        return [(target, self.mask_of(flags)) for target in targets]

    def compute(
        self, instruction: Instruction, stem: str, type_name: str
    ) -> list[tuple[Operand, Value]]:
        name, (target, *operands) = instruction.name, instruction.operands
        is_scalar = name[0] == "s"
        function = (
            truth_table(instruction.number("bitop3")) if stem == "bitop3" else FUNCTIONS.get(stem)
        )
        if function is None:
            return [(target, None), *[(SCC, None)] * is_scalar]
        has_carry = not is_scalar and ("_co_" in name or "64_" in name)
        carry = operands.pop(0) if has_carry else None
        if stem in ("fmac", "mac", "addk", "mulk"):
            operands.append(target)
        values = self.sources(instruction, operands)
        if stem in ("movk", "addk", "mulk"):
            values[0] = lanewise(decoder("i16"), values[0])
        if stem in ("cndmask", "cselect", "addc", "subb", "subbrev"):
            flag = values.pop() if len(values) > 2 else self.read(SCC if is_scalar else self.vcc)
            values.append(flag if is_scalar else self.bits(flag))
        is_float = bool(re.match(r"[sv]_(?!cvt_[iu])\w+?_f32", name))

        decoders = [decoder(type_name)] * len(values)
        if stem.startswith("mad_"):
            decoders[2] = decoder(stem[4:])
        whole = lanewise(lambda *words: function(*(f(w) for f, w in zip(decoders, words))), *values)
        results = [(target, lanewise(float_bits, whole) if is_float else whole)]
        overflow = (
            lanewise(lambda x: int(x >> 32 != 0), whole)
            if carry or (is_scalar and not is_float)
            else None
        )
        if carry:
            results.append((carry, self.mask_of(overflow)))
        elif is_scalar and not is_float and not KEEPS_SCC.match(stem) and type_name != "u64":
            is_sum = stem.startswith(("add", "sub"))
            nonzero = lanewise(lambda x: int(x & (1 << 32 * target.words) - 1 != 0), whole)
            results.append((SCC, overflow if is_sum else nonzero))
        return results
