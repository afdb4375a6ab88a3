"""The matrix product."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _native
from ._types import Array, ArrayT, CallOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def gemm(
    a: ArrayT,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
    **options: Unpack[CallOptions],
) -> ArrayT:
    """Returns alpha * a @ b + beta * c, in f64, f32, f16 or bf16.

    Up to two batch dimensions are broadcast, and a transposed view costs no copy. `c` is broadcast
    to the result, and may be `out`. `beta` defaults to 1 if there is a `c`. With 16-bit operands,
    `dtype` may be f32: the type of the result, and of `c`.
    """
    return _native.gemm(a, b, c, alpha, beta, dtype, out, options)
