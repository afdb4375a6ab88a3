"""Weights in the formats of checkpoints, and products with them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

from . import _native
from ._errors import InvalidArgumentError
from ._producers import producer_of
from ._types import Array, ArrayT, CallOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
class ImportedWeights(Generic[ArrayT]):
    """Imported weights. `data` may be moved to any device, or stored with the other fields."""

    format: str
    shape: tuple[int, ...]
    data: ArrayT
    layout: int
    group_size: int = 0


AnyWeights = Checkpoint[ArrayT] | ImportedWeights[ArrayT]


def import_weights(
    checkpoint: Checkpoint[ArrayT], *, out: ArrayT | None = None, **options: Unpack[CallOptions]
) -> ImportedWeights[ArrayT]:
    """The same values, on the same device, in the layout that kernels read."""
    data, layout = _native.import_weights(checkpoint, out, options)
    return ImportedWeights(
        checkpoint.format, tuple(checkpoint.shape), data, layout, checkpoint.group_size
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
    if rows is None:
        return _native.dequantize(weights, weights.shape, 0, dtype, out, options)
    if rows.step != 1:
        raise InvalidArgumentError(f"rows has step {rows.step}; it must be 1")
    shape = max(rows.stop - rows.start, 0), *weights.shape[-1:]
    return _native.dequantize(weights, shape, rows.start, dtype, out, options)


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
    return _native.matmul_quantized(x, weights, bias, experts, out, options)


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
    producer = producer_of("x", x)
    shape, types = tuple(x.shape), producer.namespace(x)
    if format not in ("mxfp4", "pack_quantized") or len(shape) < 2:
        raise InvalidArgumentError(
            f"x has shape {shape} and format is {format!r}; quantize takes (N, K) or (E, N, K), "
            "to 'mxfp4' or 'pack_quantized'"
        )
    *experts, n, k = shape
    if format == "mxfp4":
        scales = producer.empty(x, (*experts, n, k // 32), types.uint8)
        codes = producer.empty(x, (*scales.shape, 16), types.uint8)
        result = Checkpoint(format, shape, codes, scales, group_size=group_size or 0)
    else:
        size = 128 if group_size is None else group_size
        groups = -(-k // size) if size > 0 else min(k, 1)
        result = Checkpoint(
            format,
            shape,
            producer.empty(x, (*experts, n, -(-k // 8)), types.int32),
            producer.empty(x, (*experts, n, groups), x.dtype),
            None if symmetric else producer.empty(x, (*experts, -(-n // 8), groups), types.int32),
            group_size=size,
        )
    _native.quantize(x, result, options)
    return result
