"""Reads and writes case files, with no code in common with the command line."""

from __future__ import annotations

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

CASE_DIR = Path(__file__).resolve().parents[2] / "data/cases"
FORMATS = {"F64": "d", "F32": "f", "F16": "e", "I64": "q", "I32": "i", "U8": "B"}


@dataclass
class Tensor:
    dtype: str
    shape: list[int]
    data: bytes

    @staticmethod
    def of(dtype: str, shape: list[int], values: list[float]) -> Tensor:
        if dtype == "BF16":  # Truncated.
            return Tensor(dtype, shape, b"".join(struct.pack("<f", value)[2:] for value in values))
        return Tensor(dtype, shape, struct.pack(f"<{len(values)}{FORMATS[dtype]}", *values))

    def values(self) -> list[float]:
        if self.dtype != "BF16":
            return [value for (value,) in struct.iter_unpack("<" + FORMATS[self.dtype], self.data)]
        halves = struct.iter_unpack("2s", self.data)
        return [struct.unpack("<f", b"\0\0" + half)[0] for (half,) in halves]


def frame(header: object, data: bytes = b"") -> bytes:
    """A safetensors file. A header given as bytes is taken as it is."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@dataclass
class Case:
    metadata: dict[str, str]
    tensors: dict[str, Tensor] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> Case:
        raw = path.read_bytes()
        end = 8 + int.from_bytes(raw[:8], "little")
        header, data = json.loads(raw[8:end]), raw[end:]
        case = Case(header.pop("__metadata__"))
        for name, entry in header.items():
            contents = data[slice(*entry["data_offsets"])]
            case.tensors[name] = Tensor(entry["dtype"], entry["shape"], contents)
        return case

    def changed(self, **changes: Tensor | str | None) -> Case:
        """A string sets metadata, a Tensor sets a tensor, and None removes either."""
        merged = {**self.metadata, **self.tensors, **changes}
        return Case(
            {key: value for key, value in merged.items() if isinstance(value, str)},
            {key: value for key, value in merged.items() if isinstance(value, Tensor)},
        )

    def without_expectations(self) -> Case:
        keys = [*self.metadata, *self.tensors]
        return self.changed(**{key: None for key in keys if key.startswith(("expected.", "atol."))})

    def encode(self) -> bytes:
        header: dict[str, object] = {"__metadata__": self.metadata}
        data = b""
        for name, tensor in self.tensors.items():
            offsets = [len(data), len(data) + len(tensor.data)]
            header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
            data += tensor.data
        return frame(header, data)

    def save(self, path: Path) -> Path:
        path.write_bytes(self.encode())
        return path


def path_of(name: str) -> Path:
    return CASE_DIR / f"{name}.safetensors"


def inputs_of(name: str) -> Case:
    return Case.load(path_of(name)).without_expectations()


# [[1, 2], [3, 4]] @ [[5], [6]] is [[17], [39]].
TINY_GEMM = Case(
    {"op": "gemm"},
    {"a": Tensor.of("F32", [2, 2], [1, 2, 3, 4]), "b": Tensor.of("F32", [2, 1], [5, 6])},
)
