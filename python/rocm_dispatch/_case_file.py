"""Saves a call as a safetensors file that `rocm-dispatch run` and `explain` accept."""

from __future__ import annotations

import ctypes
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Literal

from . import _abi, _dlpack
from ._call import Call, intercept
from ._dispatch import explain_call
from ._errors import UnsupportedError
from ._library import check, library

_TYPE_PREFIXES = {
    _abi.ROCD_CODE_INT: "I",
    _abi.ROCD_CODE_UINT: "U",
    _abi.ROCD_CODE_FLOAT: "F",
    _abi.ROCD_CODE_BFLOAT: "BF",
}
_WORDS: dict[int, Literal["B", "H", "I", "Q"]] = {8: "B", 16: "H", 32: "I", 64: "Q"}


@dataclass
class _View:
    """An operand, in the order of dimensions in which it will be stored."""

    tensor: _abi.rocd_tensor
    shape: list[int]
    strides: list[int]

    @classmethod
    def at(cls, address: int) -> _View:
        tensor = _abi.rocd_tensor.from_address(address)
        return cls(tensor, *_dlpack.shape_and_strides(tensor))

    @property
    def dtype(self) -> str:
        return f"{_TYPE_PREFIXES[self.tensor.dtype.code]}{self.tensor.dtype.bits}"

    def is_swapped(self, outer: int, inner: int) -> bool:
        sizes = self.shape[outer], self.shape[inner]
        return min(sizes) > 1 and 0 < self.strides[outer] < self.strides[inner]

    def swap(self, outer: int, inner: int) -> None:
        for values in (self.shape, self.strides):
            values[outer], values[inner] = values[inner], values[outer]

    def dense_bytes(self, call: Call) -> bytes:
        if 0 in self.shape:
            return b""
        dimensions = [pair for pair in zip(self.shape, self.strides) if pair[0] > 1]
        span = 1 + sum((size - 1) * stride for size, stride in dimensions)
        words = self._download(span, call)
        length, step = dimensions.pop() if dimensions and dimensions[-1][1] > 0 else (1, 1)
        offsets = ([i * stride for i in range(size)] for size, stride in dimensions)
        starts = map(sum, itertools.product(*offsets))
        return b"".join(words[at : at + length * step : step].tobytes() for at in starts)

    def _download(self, elements: int, call: Call) -> memoryview:
        tensor = self.tensor
        host = ctypes.create_string_buffer(elements * tensor.dtype.bits // 8)
        source, cpu = tensor.data + tensor.byte_offset, _abi.rocd_device(_abi.ROCD_DEVICE_CPU)
        check(library().rocd_copy(None, host, cpu, source, tensor.device, len(host), call.stream))
        check(library().rocd_synchronize(None, tensor.device, call.stream))
        return memoryview(host).cast("B").cast(_WORDS[tensor.dtype.bits])


def _name_of(code: int, codes: dict[str, int]) -> str:
    return next(name for name in codes if codes[name] == code)


def _require_no_padding(call: Call, views: dict[str, _View]) -> None:
    for side in "qk":
        if bounds := views.get(f"cu_seqlens_{side}"):
            rows = memoryview(bounds.dense_bytes(call)).cast("i")
            if (rows[0], rows[-1]) != (0, views[side].shape[2]):
                raise UnsupportedError(
                    f"cu_seqlens_{side} spans rows {rows[0]} to {rows[-1]} of {side}'s "
                    f"{views[side].shape[2]}; a case file cannot hold rows of no sequence"
                )


def _attention_metadata(call: Call, views: dict[str, _View]) -> dict[str, object]:
    args = call.args
    if call.operation == _abi.ROCD_OP_ATTENTION_BACKWARD:
        args = _abi.rocd_attention_args.from_address(args.forward)
    if args.dropout and _abi.rocd_dropout.from_address(args.dropout).probability:
        raise UnsupportedError("a case file cannot hold dropout")
    _require_no_padding(call, views)
    metadata = {
        name: getattr(args, name)
        for name, given in (
            ("scale", args.present & _abi.ROCD_ATTENTION_HAS_SCALE),
            ("window_left", args.present & _abi.ROCD_ATTENTION_HAS_WINDOW_LEFT),
            ("window_right", args.present & _abi.ROCD_ATTENTION_HAS_WINDOW_RIGHT),
            ("softcap", args.softcap),
        )
        if given
    }
    if args.causal:
        metadata["causal"] = _name_of(args.causal, _abi.CAUSAL_CODES)
    if views["q"].is_swapped(1, 2) or views["k"].is_swapped(1, 2):
        metadata["layout"] = "bshd"
        for name in views.keys() & {"q", "k", "v", "out", "dout"}:
            views[name].swap(1, 2)
    if bias := views.get("bias"):
        bias.shape = [
            size if step else min(size, 1) for size, step in zip(bias.shape, bias.strides)
        ]
    return metadata


def _gemm_metadata(call: Call, views: dict[str, _View]) -> dict[str, object]:
    metadata = {"alpha": call.args.alpha, "beta": call.args.beta}
    for name in "ab":
        if views[name].is_swapped(-2, -1):
            metadata[f"trans_{name}"] = "true"
            views[name].swap(-2, -1)
    return metadata


def _four_bit_metadata(call: Call, views: dict[str, _View]) -> dict[str, object]:
    quantizes = call.operation == _abi.ROCD_OP_QUANTIZE_4BIT
    weights = _abi.rocd_quantized.from_address(call.args.out if quantizes else call.args.weights)
    metadata = {"format": _name_of(weights.format, _abi.FORMAT_CODES)}
    metadata["blocksize"] = weights.blocksize
    if weights.nested_absmax:
        metadata["nested_blocksize"] = weights.nested_blocksize or "256"
        metadata["nested_offset"] = weights.nested_offset
    if call.operation == _abi.ROCD_OP_MATMUL_4BIT:
        metadata["shape"] = f"{_View.at(call.args.out).shape[-1]},{views['x'].shape[-1]}"
    elif not quantizes:
        out = _View.at(call.args.out)
        metadata["shape"] = f"{prod(out.shape[:-1])},{prod(out.shape[-1:])}"
        metadata["dtype"] = out.dtype.lower()
    return dict(metadata)


_METADATA = {
    _abi.ROCD_OP_ATTENTION_FORWARD: _attention_metadata,
    _abi.ROCD_OP_ATTENTION_BACKWARD: _attention_metadata,
    _abi.ROCD_OP_GEMM: _gemm_metadata,
    _abi.ROCD_OP_QUANTIZE_4BIT: _four_bit_metadata,
    _abi.ROCD_OP_DEQUANTIZE_4BIT: _four_bit_metadata,
    _abi.ROCD_OP_MATMUL_4BIT: _four_bit_metadata,
}


def _serialize(call: Call) -> list[bytes]:
    views = {name: _View.at(address) for name, address in call.inputs.items()}
    metadata = {
        "op": _abi.OPERATION_NAMES[call.operation],
        **_METADATA[call.operation](call, views),
    }
    header: dict[str, object] = {"__metadata__": {key: str(metadata[key]) for key in metadata}}
    contents, end = [], 0
    # Widest elements first, which aligns them all.
    for name, view in sorted(views.items(), key=lambda item: -item[1].tensor.dtype.bits):
        contents.append(view.dense_bytes(call))
        start, end = end, end + len(contents[-1])
        header[name] = {"dtype": view.dtype, "shape": view.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *contents]


def save_case(
    path: str | os.PathLike[str], function: Callable[..., object], /, *args: Any, **kwargs: Any
) -> None:
    """Saves a call's inputs and options, without making it. Used like `explain`.

    Transposed matrices and (B, S, H, D) storage keep their layout; other strides become dense.
    """
    call = intercept(function, *args, **kwargs)
    explain_call(call)  # Refuses an invalid call before its tensors are read.
    pieces = _serialize(call)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, target.name)
        with partial.open("wb") as file:
            file.writelines(pieces)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
