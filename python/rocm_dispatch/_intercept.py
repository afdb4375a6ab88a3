"""Acts on a function's first call into the library, instead of making it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from . import _native
from ._errors import InvalidArgumentError

ResultT = TypeVar("ResultT")


class _Stop(BaseException):
    """It passes the function's own handlers."""


def intercept(
    action: Callable[[_native.Call], ResultT],
    function: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> ResultT:
    results: list[ResultT] = []
    errors: list[Exception] = []

    def interceptor(call: _native.Call) -> None:
        try:
            results.append(action(call))
        except Exception as error:  # noqa: BLE001
            errors.append(error)
        raise _Stop

    token = _native.interceptor.set(interceptor)
    try:
        function(*args, **kwargs)
    except _Stop:
        pass
    finally:
        _native.interceptor.reset(token)
    if errors:
        raise errors.pop()
    if not results:
        name = getattr(function, "__name__", type(function).__name__)
        raise InvalidArgumentError(f"{name} made no call to rocm_dispatch")
    return results[0]
