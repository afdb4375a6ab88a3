"""The matrix product."""

from __future__ import annotations

from ctypes import sizeof
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from . import _abi
from ._call import Array, ArrayT, CallOptions
from ._errors import InvalidArgumentError
from ._producers import begin

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ARGS_BYTES = sizeof(_abi.rocd_gemm_args)


def product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    """Any shapes give an answer, so that it is the library that says what is wrong with them."""
    if len(a) == len(b) == 2:
        return a[0], b[1]
    pairs = zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1)
    batch = [of_b if of_a == 1 else of_a for of_a, of_b in pairs]
    return (*reversed(batch), *a[-2:-1], *b[-1:])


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
    call = begin("a", a, options)
    args = _abi.rocd_gemm_args(
        _ARGS_BYTES, _abi.ROCD_GEMM_HAS_ALPHA, None, call.input("a", a), call.input("b", b)
    )
    args.alpha = alpha
    if c is not None:
        args.c = call.input("c", c)
        args.beta = 1
    if beta is not None:
        args.beta = beta
    if out is None:
        out = call.empty(product_shape(a.shape, b.shape), a.dtype if dtype is None else dtype)
    elif dtype is not None and out.dtype != dtype:
        raise InvalidArgumentError(f"dtype is {dtype}, but out has type {out.dtype}")
    result: ArrayT = out
    args.out = call.output("out", result)
    call.run(_abi.ROCD_OP_GEMM, args)
    return result
