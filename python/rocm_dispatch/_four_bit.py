"""NF4 and FP4, in bitsandbytes' format."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, Generic

from . import _native
from ._producers import producer_of
from ._types import Array, ArrayT, CallOptions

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
    producer = producer_of("x", x)
    if out is None:
        count, types = prod(x.shape), producer.namespace(x)
        out = (
            producer.empty(x, ((count + 1) // 2,), types.uint8),
            producer.empty(x, (-(-count // max(blocksize, 1)),), types.float32),
        )
    result = Quantized(*out, tuple(x.shape), format, blocksize, x.dtype)
    _native.quantize_4bit(x, result, options)
    return result


def dequantize_4bit(
    weights: Quantized[ArrayT],
    dtype: Any = None,
    *,
    out: ArrayT | None = None,
    **options: Unpack[CallOptions],
) -> ArrayT:
    """Returns the values, in `dtype` or else in the type that they were quantized from."""
    if dtype is None and out is None:
        dtype = weights.dtype
    return _native.dequantize_4bit(weights, dtype, out, options)


def matmul_4bit(
    x: ArrayT,
    weights: Quantized[Any],
    bias: Array | None = None,
    *,
    out: ArrayT | None = None,
    **options: Unpack[CallOptions],
) -> ArrayT:
    """Returns x @ W.T + bias, for x (..., K) and weights W (N, K), which stay packed."""
    return _native.matmul_4bit(x, weights, bias, out, options)
