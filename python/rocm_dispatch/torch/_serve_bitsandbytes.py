"""Serves the 4-bit operators in torch.ops.bitsandbytes."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from .._four_bit import Quantized, dequantize_4bit, matmul_4bit, quantize_4bit
from ._takeover import device_keys, report_fallback

_NESTED_BLOCKSIZE = 256


def _weights(
    packed: Tensor, absmax: Tensor, shape: Sequence[int], format: str, blocksize: int
) -> Quantized[Tensor]:
    as_bytes = packed.reshape(-1).view(torch.uint8)
    return Quantized(as_bytes, absmax, tuple(shape), format, blocksize)


def _quantize(x: Tensor, blocksize: int, format: str, storage: torch.dtype) -> tuple[Tensor, ...]:
    weights = quantize_4bit(x, format, blocksize)
    return weights.packed.view(storage).unsqueeze(1), weights.absmax


def _dequantize(
    packed: Tensor,
    absmax: Tensor,
    blocksize: int,
    format: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    return dequantize_4bit(_weights(packed, absmax, shape, format, blocksize), dtype)


def _gemm(
    x: Tensor,
    packed: Tensor,
    shape: Sequence[int],
    absmax: Tensor,
    blocksize: int,
    format: str,
    bias: Tensor | None = None,
    codes: Tensor | None = None,
    code_map: Tensor | None = None,
    offset: Tensor | None = None,
) -> Tensor:
    weights = _weights(packed, absmax, shape, format, blocksize)
    if codes is not None and code_map is not None and offset is not None:
        if offset.is_cpu:
            weights.absmax, weights.nested_absmax, weights.nested_map = codes, absmax, code_map
            weights.nested_blocksize, weights.nested_offset = _NESTED_BLOCKSIZE, float(offset)
        else:  # Reading the offset would wait for the GPU.
            factors = absmax.repeat_interleave(_NESTED_BLOCKSIZE)[: len(codes)]
            weights.absmax = code_map[codes.int()] * factors + offset
    return matmul_4bit(x, weights, bias)


_KERNELS: dict[str, Callable[..., Any]] = {
    "quantize_4bit": _quantize,
    "dequantize_4bit": _dequantize,
    "gemm_4bit": _gemm,
}


def _kernel(name: str, original: Any, keys: object, *args: Any) -> Any:
    try:
        with torch.no_grad():  # bitsandbytes differentiates above its operators.
            return _KERNELS[name](*args)
    except Error as error:
        report_fallback(f"bitsandbytes::{name}", error)
    return original.call_boxed(keys, *args)


def serve_bitsandbytes() -> torch.library.Library:
    """bitsandbytes must have registered its own kernels."""
    library = torch.library.Library("bitsandbytes", "IMPL")
    for name in _KERNELS:
        if not hasattr(torch.ops.bitsandbytes, name):
            report_fallback(f"bitsandbytes::{name}", "this bitsandbytes has no such operator")
            continue
        for key in device_keys():
            original = torch.library.get_kernel(f"bitsandbytes::{name}", key)
            kernel = functools.partial(_kernel, name, original)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # That a kernel is overridden.
                library.impl(name, kernel, key, with_keyset=True, allow_override=True)
    return library
