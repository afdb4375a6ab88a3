"""NF4 and FP4, in bitsandbytes' format."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import sizeof
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, Generic

from . import _abi
from ._call import Array, ArrayT, Call, CallOptions
from ._errors import InvalidArgumentError
from ._library import format_codes
from ._producers import begin

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass
class Quantized(Generic[ArrayT]):
    """Values of `shape`, flattened row by row and cut into blocks that each have a scale.

    With nested scales `absmax` is uint8, and block b's scale is
    nested_map[absmax[b]] * nested_absmax[b // nested_blocksize] + nested_offset.
    """

    packed: ArrayT
    absmax: ArrayT
    shape: tuple[int, ...]
    format: str = "nf4"
    blocksize: int = 64
    dtype: Any = None
    """What `dequantize_4bit` returns by default. None means float32."""
    nested_absmax: ArrayT | None = None
    nested_map: ArrayT | None = None
    nested_blocksize: int = 256
    nested_offset: float = 0.0


def _describe(call: Call, weights: Quantized[Any], export: Callable[[str, Array], int]) -> int:
    codes = format_codes()
    if weights.format not in codes:
        known = " or ".join(map(repr, codes))
        raise InvalidArgumentError(f"format is {weights.format!r}; it must be {known}")
    struct = _abi.rocd_quantized(
        sizeof(_abi.rocd_quantized),
        codes[weights.format],
        weights.blocksize,
        export("packed", weights.packed),
        export("absmax", weights.absmax),
    )
    if weights.nested_map is not None:
        struct.nested_map = export("nested_map", weights.nested_map)
    if weights.nested_absmax is not None:
        struct.nested_absmax = export("nested_absmax", weights.nested_absmax)
        struct.nested_blocksize = weights.nested_blocksize
        struct.nested_offset = weights.nested_offset
    return call.keep(struct)


def decoded_output(
    call: Call, out: Any, shape: tuple[int, ...], dtype: Any, usual_dtype: Any = None
) -> tuple[Any, int]:
    """The array that dequantizing writes, made unless it is given, and its DLTensor."""
    if out is None:
        dtype = usual_dtype if dtype is None else dtype
        out = call.empty(shape, call.namespace().float32 if dtype is None else dtype)
    address = call.output("out", out)
    _require_shape(out, shape)
    if dtype is not None and out.dtype != dtype:
        raise InvalidArgumentError(f"out has type {out.dtype}, but dtype is {dtype}")
    return out, address


def _require_shape(array: Array, wanted: tuple[int, ...]) -> None:
    """The library knows only how many bytes the weights have, which other shapes may share."""
    if tuple(array.shape) != tuple(wanted):
        raise InvalidArgumentError(f"out has shape {tuple(array.shape)}; it must be {wanted}")


def quantize_4bit(
    x: ArrayT,
    format: str = "nf4",
    blocksize: int = 64,
    *,
    out: tuple[ArrayT, ArrayT] | None = None,
    **options: Unpack[CallOptions],
) -> Quantized[ArrayT]:
    """Quantizes f32, f16 or bf16 values of any shape.

    `format` is "nf4" or "fp4", and `blocksize` a power of two from 32 to 4096. `out` is the pair
    (packed, absmax) to write.
    """
    call = begin("x", x, options)
    args = _abi.rocd_quantize_4bit_args(sizeof(_abi.rocd_quantize_4bit_args), x=call.input("x", x))
    if out is None:
        count, types = prod(x.shape), call.namespace()
        blocks = -(-count // max(blocksize, 1))
        out = call.empty(((count + 1) // 2,), types.uint8), call.empty((blocks,), types.float32)
    result = Quantized(*out, tuple(x.shape), format, blocksize, x.dtype)
    args.out = _describe(call, result, call.output)
    call.run(_abi.ROCD_OP_QUANTIZE_4BIT, args)
    return result


def dequantize_4bit(
    weights: Quantized[ArrayT],
    dtype: Any = None,
    *,
    out: ArrayT | None = None,
    **options: Unpack[CallOptions],
) -> ArrayT:
    """Returns the values, in `dtype` or else in the type that they were quantized from."""
    call = begin("packed", weights.packed, options)
    args = _abi.rocd_dequantize_4bit_args(
        sizeof(_abi.rocd_dequantize_4bit_args), weights=_describe(call, weights, call.input)
    )
    result: ArrayT
    result, args.out = decoded_output(call, out, weights.shape, dtype, weights.dtype)
    call.run(_abi.ROCD_OP_DEQUANTIZE_4BIT, args)
    return result


def matmul_4bit(
    x: ArrayT,
    weights: Quantized[Any],
    bias: Array | None = None,
    *,
    out: ArrayT | None = None,
    **options: Unpack[CallOptions],
) -> ArrayT:
    """Returns x @ W.T + bias, for x (..., K) and weights W (N, K), which stay packed."""
    call = begin("x", x, options)
    args = _abi.rocd_matmul_4bit_args(
        sizeof(_abi.rocd_matmul_4bit_args),
        0,
        None,
        call.input("x", x),
        _describe(call, weights, call.input),
        None if bias is None else call.input("bias", bias),
    )
    x_shape = tuple(x.shape)
    if len(weights.shape) != 2 or x_shape[-1:] != (weights.shape[1],):
        raise InvalidArgumentError(
            f"x has shape {x_shape} and weights {weights.shape}; they must be (..., K) and (N, K)"
        )
    shape = (*x_shape[:-1], weights.shape[0])
    result: ArrayT = call.empty(shape, x.dtype) if out is None else out
    args.out = call.output("out", result)
    if out is not None:
        _require_shape(out, shape)
    call.run(_abi.ROCD_OP_MATMUL_4BIT, args)
    return result
