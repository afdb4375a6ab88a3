from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeAlias

from ._four_bit import Quantized
from ._types import Array, ArrayT
from ._weights import AnyWeights, Checkpoint

# A product takes None to mean that its operands are vetted, as do `attend` and `linear` always.
_Options: TypeAlias = Mapping[str, object] | None

class Call:
    """Valid only until the function that was given it returns."""

    operation: str
    def launch(self) -> None: ...
    def launch_as_is(self) -> None: ...
    def forbid_scratch(self) -> None: ...
    def use_workspace(self, workspace: Array, /) -> None: ...
    def prepare(self) -> tuple[str, int]: ...
    def explain(self) -> bytes: ...
    def tune(self, seconds: float, dry_run: bool, /) -> bytes: ...
    def save(self, path: bytes, in_errors: str, /) -> None: ...

# If set, it gets each call instead of the library.
interceptor: ContextVar[Callable[[Call], object] | None]

def load_library(path: bytes, accept: Callable[[str], None], /) -> None: ...
def devices() -> list[tuple[str, str, str, str, int, int, int, bool, bool]]: ...
def last_provider() -> str: ...
def release_scratch(context: int | None, /) -> None: ...
def openmp_context(host: bytes, threads: int, /) -> int | None: ...
def are_plain(
    arrays: tuple[object, ...], types: tuple[type, ...], flaws: tuple[Callable[..., Any], ...], /
) -> bool: ...
def attend(
    q: ArrayT, k: Array, v: Array, out: ArrayT | None, grouped: bool, options: _Options, /
) -> ArrayT | None: ...
def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    out: ArrayT | None,
    lse: ArrayT | None,
    return_lse: bool,
    options: _Options,
    /,
) -> tuple[ArrayT, ArrayT | None]: ...
def attention_backward(
    dout: Array,
    q: ArrayT,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    dq: ArrayT | None,
    dk: ArrayT | None,
    dv: ArrayT | None,
    dsinks: ArrayT | None,
    options: _Options,
    /,
) -> tuple[ArrayT, ...]: ...
def gemm(
    a: ArrayT,
    b: Array,
    c: Array | None,
    alpha: float,
    beta: float | None,
    dtype: Any,
    out: ArrayT | None,
    options: _Options,
    /,
) -> ArrayT: ...
def linear(x: ArrayT, weight: Array, bias: Array | None, /) -> ArrayT: ...
def quantize_4bit(x: Array, out: Quantized[Any], options: _Options, /) -> None: ...
def dequantize_4bit(
    weights: Quantized[ArrayT], dtype: Any, out: ArrayT | None, options: _Options, /
) -> ArrayT: ...
def matmul_4bit(
    x: ArrayT, weights: Quantized[Any], bias: Array | None, out: ArrayT | None, options: _Options, /
) -> ArrayT: ...
def import_weights(
    checkpoint: Checkpoint[ArrayT], out: ArrayT | None, options: _Options, /
) -> tuple[ArrayT, int]: ...
def dequantize(
    weights: AnyWeights[ArrayT],
    shape: tuple[int, ...],
    first_row: int,
    dtype: Any,
    out: ArrayT | None,
    options: _Options,
    /,
) -> ArrayT: ...
def matmul_quantized(
    x: ArrayT,
    weights: AnyWeights[Any],
    bias: Array | None,
    experts: Array | None,
    out: ArrayT | None,
    options: _Options,
    /,
) -> ArrayT: ...
def quantize(x: Array, out: Checkpoint[Any], options: _Options, /) -> None: ...
