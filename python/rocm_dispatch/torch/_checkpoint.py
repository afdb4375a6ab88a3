"""The entries that bitsandbytes' Linear4bit has in a state dict, read and written."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidArgumentError
from .._four_bit import Quantized, dequantize_4bit
from ._nested_scales import NestedScales

_STATE = "weight.quant_state.bitsandbytes__"
_DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}


@functools.cache
def _codebook(format: str) -> list[float]:
    every_code = torch.arange(0x01, 0x100, 0x22, dtype=torch.uint8, device="cpu")
    scale = torch.ones(1, dtype=torch.float32, device="cpu")
    # Adding zero turns FP4's negative zero into the positive one that bitsandbytes stores.
    return (dequantize_4bit(Quantized(every_code, scale, (16,), format)) + 0).tolist()


def write(
    weights: Quantized[Tensor], nested: NestedScales | None, storage: torch.dtype
) -> dict[str, Tensor]:
    """`storage` is the type under which the packed bytes are saved."""
    state = {
        "quant_type": weights.format,
        "blocksize": weights.blocksize,
        "dtype": str(weights.dtype).removeprefix("torch."),
        "shape": weights.shape,
    }
    entries = {
        "weight": weights.packed.flatten().view(storage).unsqueeze(1),
        "weight.absmax": weights.absmax,
        "weight.quant_map": weights.packed.new_tensor(
            _codebook(weights.format), dtype=torch.float32
        ),
    }
    # The scales may have been overwritten since they were loaded, as by a broadcast.
    if nested is not None and (weights.absmax.is_meta or nested.expands_to(weights.absmax)):
        device = weights.absmax.device
        entries["weight.absmax"] = nested.codes.to(device)
        entries["weight.nested_absmax"] = nested.absmax.to(device)
        entries["weight.nested_quant_map"] = nested.map.to(device)
        state["nested_blocksize"] = nested.blocksize
        state["nested_dtype"] = "float32"
        state["nested_offset"] = nested.offset
    text = list(json.dumps(state).encode())
    entries[_STATE + weights.format] = torch.tensor(text, dtype=torch.uint8, device="cpu")
    return entries


def _take(entries: dict[str, Tensor], key: str, dtype: torch.dtype, count: int) -> Tensor:
    if key not in entries:
        raise InvalidArgumentError(f"{key} is missing")
    tensor = entries.pop(key).detach().flatten().contiguous()
    if key == "weight":
        tensor = tensor.view(torch.uint8)
    if (tensor.dtype, tensor.numel()) != (dtype, count):
        raise InvalidArgumentError(
            f"{key} has {tensor.numel()} elements of {tensor.dtype}; "
            f"it must have {count} of {dtype}"
        )
    return tensor


def _read_nested(entries: dict[str, Tensor], state: dict[str, Any], blocks: int) -> NestedScales:
    blocksize, offset = state["nested_blocksize"], float(state["nested_offset"])
    if not isinstance(blocksize, int) or blocksize < 1 or not math.isfinite(offset):
        raise ValueError(f"nested_blocksize is {blocksize} and nested_offset {offset}")
    codes, absmax, table = (
        _take(entries, key, dtype, count).to("cpu", copy=True)
        for key, dtype, count in (
            ("weight.absmax", torch.uint8, blocks),
            ("weight.nested_absmax", torch.float32, -(-blocks // blocksize)),
            ("weight.nested_quant_map", torch.float32, 256),
        )
    )
    return NestedScales(codes, absmax, table, blocksize, offset)


def _read(entries: dict[str, Tensor], format: str) -> tuple[Quantized[Tensor], NestedScales | None]:
    state = json.loads(bytes(entries.pop(_STATE + format).tolist()))
    rows, columns = state["shape"]
    count, blocksize = rows * columns, state["blocksize"]
    blocks = -(-count // blocksize)
    codebook = _take(entries, "weight.quant_map", torch.float32, 16).cpu()
    if not torch.allclose(codebook, codebook.new_tensor(_codebook(format))):
        raise InvalidArgumentError(f"weight.quant_map is not the table of {format}")
    packed = _take(entries, "weight", torch.uint8, (count + 1) // 2)
    if "nested_offset" in state:
        nested = _read_nested(entries, state, blocks)
        absmax = nested.expand().to(packed.device)
    else:
        nested, absmax = None, _take(entries, "weight.absmax", torch.float32, blocks)
    dtype = _DTYPES.get(state["dtype"], torch.float32)
    return Quantized(packed, absmax, (rows, columns), format, blocksize, dtype), nested


def stored_format(entries: Mapping[str, Tensor]) -> str | None:
    return next((format for format in ("nf4", "fp4") if _STATE + format in entries), None)


def read(entries: dict[str, Tensor], format: str) -> tuple[Quantized[Tensor], NestedScales | None]:
    """The weights with plain scales, and any nested ones. Removes the entries that it uses."""
    try:
        return _read(entries, format)
    except InvalidArgumentError:
        raise
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InvalidArgumentError(f"{_STATE}{format} is malformed: {error!r}") from error
