"""Weights in the formats of checkpoints, and products with them."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import addressof, byref, c_int64, c_uint64, sizeof
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Union

from . import _abi
from ._call import Array, ArrayT, Call, CallOptions
from ._errors import InvalidArgumentError
from ._four_bit import decoded_output
from ._library import check, format_codes, library
from ._producers import begin

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TENSORS = ("codes", "scales", "zeros", "group_index")


@dataclass
class Checkpoint(Generic[ArrayT]):
    """W of `shape` (N, K), or with experts (E, N, K), in the tensors that a checkpoint has.

    Each call with one imports it anew, unless it is dense. Use `import_weights` once instead.
    """

    format: str
    shape: tuple[int, ...]
    codes: ArrayT
    scales: ArrayT | None = None
    zeros: ArrayT | None = None
    group_index: ArrayT | None = None
    group_size: int = 0
    """The columns that share a scale, where the format leaves that open. 0 or -1: all."""
    group_rows: int = 0
    """The rows that share a scale, in fp8. 0: one."""


@dataclass
class Weights(Generic[ArrayT]):
    """Imported weights. `data` may be moved to any device, or stored with the other fields."""

    format: str
    shape: tuple[int, ...]
    data: ArrayT
    layout: int
    group_size: int = 0


AnyWeights = Union[Checkpoint[ArrayT], Weights[ArrayT]]


def _require_int64(*numbers: int) -> None:
    """ctypes would wrap them."""
    for number in numbers:
        if not -(2**63) <= number < 2**63:
            raise InvalidArgumentError(f"{number} is out of range for a size of the weights")


def _describe(
    call: Call, weights: AnyWeights[Any], export: Callable[[str, Array], int]
) -> _abi.rocd_weights:
    formats = format_codes("rocd_weight_format_name")
    if weights.format not in formats:
        raise InvalidArgumentError(
            f"format is {weights.format!r}; it must be one of {', '.join(formats)}"
        )
    shape = weights.shape
    if len(shape) != 2 and (len(shape) != 3 or shape[0] < 1):
        raise InvalidArgumentError(
            f"the weights have shape {shape}; it must be (N, K) or (E, N, K)"
        )
    last = weights.layout if isinstance(weights, Weights) else weights.group_rows
    _require_int64(*shape, weights.group_size, last)
    struct = _abi.rocd_weights(
        sizeof(_abi.rocd_weights),
        formats[weights.format],
        shape[0] if len(shape) == 3 else 0,
        shape[-2],
        shape[-1],
        weights.group_size,
    )
    if isinstance(weights, Weights):
        struct.imported, struct.layout = export("imported", weights.data), weights.layout
    else:
        struct.group_rows = weights.group_rows
        for name in _TENSORS:
            if (tensor := getattr(weights, name)) is not None:
                setattr(struct, name, export(name, tensor))
    call.keep(struct)
    return struct


def import_weights(
    checkpoint: Checkpoint[ArrayT], *, out: ArrayT | None = None, **options: Unpack[CallOptions]
) -> Weights[ArrayT]:
    """The same values, on the same device, in the layout that kernels read."""
    call = begin("codes", checkpoint.codes, options)
    struct = _describe(call, checkpoint, call.input)
    size, layout = c_uint64(), c_int64()
    check(library().rocd_imported_size(byref(struct), byref(size), byref(layout)))
    data: ArrayT = call.empty((size.value,), call.namespace().uint8) if out is None else out
    args = _abi.rocd_import_weights_args(
        sizeof(_abi.rocd_import_weights_args),
        weights=addressof(struct),
        out=call.output("out", data),
    )
    call.run(_abi.ROCD_OP_IMPORT_WEIGHTS, args)
    return Weights(
        checkpoint.format, tuple(checkpoint.shape), data, layout.value, checkpoint.group_size
    )


def dequantize(
    weights: AnyWeights[ArrayT],
    dtype: Any = None,
    *,
    rows: range | None = None,
    out: ArrayT | None = None,
    **options: Unpack[CallOptions],
) -> ArrayT:
    """The values, in float32 by default. `rows` picks some, counted through all experts."""
    first = weights.data if isinstance(weights, Weights) else weights.codes
    call = begin("codes", first, options)
    struct = _describe(call, weights, call.input)
    args = _abi.rocd_dequantize_args(sizeof(_abi.rocd_dequantize_args), weights=addressof(struct))
    shape = tuple(weights.shape)
    if rows is not None:
        if rows.step != 1:
            raise InvalidArgumentError(f"rows has step {rows.step}; it must be 1")
        _require_int64(rows.start, rows.stop)
        args.first_row, shape = rows.start, (len(rows), shape[-1])
    result: ArrayT
    result, args.out = decoded_output(call, out, shape, dtype)
    call.run(_abi.ROCD_OP_DEQUANTIZE, args)
    return result


def matmul_quantized(
    x: ArrayT,
    weights: AnyWeights[Any],
    bias: Array | None = None,
    experts: Array | None = None,
    *,
    out: ArrayT | None = None,
    **options: Unpack[CallOptions],
) -> ArrayT:
    """Returns x @ W.T + bias, for x (..., K), with W left packed.

    With experts, int32 `experts` (M, T) names those of each row, and -1 gives zeros. x is then
    (M, K) or (M, T, K), `bias` (E, N), and the result (M, T, N).
    """
    call = begin("x", x, options)
    args = _abi.rocd_matmul_quantized_args(
        sizeof(_abi.rocd_matmul_quantized_args),
        0,
        None,
        call.input("x", x),
        addressof(_describe(call, weights, call.input)),
        None if bias is None else call.input("bias", bias),
        None if experts is None else call.input("experts", experts),
    )
    rows = x.shape[:-1] if experts is None else experts.shape
    result: ArrayT = call.empty((*rows, weights.shape[-2]), x.dtype) if out is None else out
    args.out = call.output("out", result)
    call.run(_abi.ROCD_OP_MATMUL_QUANTIZED, args)
    return result


def quantize(
    x: ArrayT,
    format: str,
    group_size: int | None = None,
    *,
    symmetric: bool = False,
    **options: Unpack[CallOptions],
) -> Checkpoint[ArrayT]:
    """Rounds W (N, K) or (E, N, K) to the nearest codes of "mxfp4" or "pack_quantized".

    The second is affine int4, in groups of 128 by default, with scales of x's type.
    """
    call = begin("x", x, options)
    args = _abi.rocd_quantize_args(sizeof(_abi.rocd_quantize_args), x=call.input("x", x))
    shape, types = tuple(x.shape), call.namespace()
    if format not in ("mxfp4", "pack_quantized") or len(shape) < 2:
        raise InvalidArgumentError(
            f"x has shape {shape} and format is {format!r}; quantize takes (N, K) or (E, N, K), "
            "to 'mxfp4' or 'pack_quantized'"
        )
    *experts, n, k = shape
    if format == "mxfp4":
        scales = call.empty((*experts, n, k // 32), types.uint8)
        codes = call.empty((*scales.shape, 16), types.uint8)
        result = Checkpoint(format, shape, codes, scales, group_size=group_size or 0)
    else:
        size = 128 if group_size is None else group_size
        groups = -(-k // size) if size > 0 else min(k, 1)
        result = Checkpoint(
            format,
            shape,
            call.empty((*experts, n, -(-k // 8)), types.int32),
            call.empty((*experts, n, groups), x.dtype),
            None if symmetric else call.empty((*experts, -(-n // 8), groups), types.int32),
            group_size=size,
        )
    args.out = addressof(_describe(call, result, call.output))
    call.run(_abi.ROCD_OP_QUANTIZE, args)
    return result
