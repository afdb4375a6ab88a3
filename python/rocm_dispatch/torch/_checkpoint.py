"""The entries that bitsandbytes' Linear4bit has in a state dict, read and written."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping

import torch
from torch import Tensor

from .._abi import FORMAT_CODES
from .._errors import InvalidArgumentError
from .._four_bit import Quantized, dequantize_4bit

_STATE = "weight.quant_state.bitsandbytes__"
_DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}


@functools.cache
def _codebook(format: str) -> list[float]:
    every_code = torch.arange(0x01, 0x100, 0x22, dtype=torch.uint8, device="cpu")
    scale = torch.ones(1, dtype=torch.float32, device="cpu")
    # Adding zero turns FP4's negative zero into the positive one that bitsandbytes stores.
    return (dequantize_4bit(Quantized(every_code, scale, (16,), format)) + 0).tolist()


def write(weights: Quantized[Tensor], storage: torch.dtype) -> dict[str, Tensor]:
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
    if weights.nested_absmax is not None and weights.nested_map is not None:
        entries["weight.nested_absmax"] = weights.nested_absmax
        entries["weight.nested_quant_map"] = weights.nested_map
        state["nested_blocksize"] = weights.nested_blocksize
        state["nested_dtype"] = "float32"
        state["nested_offset"] = weights.nested_offset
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


def _read(entries: dict[str, Tensor], format: str) -> Quantized[Tensor]:
    state = json.loads(bytes(entries.pop(_STATE + format).tolist()))
    rows, columns = state["shape"]
    count, blocksize, nested = rows * columns, state["blocksize"], "nested_offset" in state
    blocks = -(-count // blocksize)
    codebook = _take(entries, "weight.quant_map", torch.float32, 16).cpu()
    if not torch.allclose(codebook, codebook.new_tensor(_codebook(format))):
        raise InvalidArgumentError(f"weight.quant_map is not the table of {format}")
    weights = Quantized(
        _take(entries, "weight", torch.uint8, (count + 1) // 2),
        _take(entries, "weight.absmax", torch.uint8 if nested else torch.float32, blocks),
        (rows, columns),
        format,
        blocksize,
        _DTYPES.get(state["dtype"], torch.float32),
    )
    if nested:
        weights.nested_blocksize = state["nested_blocksize"]
        weights.nested_offset = float(state["nested_offset"])
        groups = -(-blocks // weights.nested_blocksize)
        weights.nested_absmax = _take(entries, "weight.nested_absmax", torch.float32, groups)
        weights.nested_map = _take(entries, "weight.nested_quant_map", torch.float32, 256)
    return weights


def stored_format(entries: Mapping[str, Tensor]) -> str | None:
    return next((format for format in FORMAT_CODES if _STATE + format in entries), None)


def read(entries: dict[str, Tensor], format: str) -> Quantized[Tensor]:
    """Removes from `entries` those that it uses."""
    try:
        return _read(entries, format)
    except InvalidArgumentError:
        raise
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InvalidArgumentError(f"{_STATE}{format} is malformed: {error!r}") from error
