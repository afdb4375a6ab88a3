"""What there is to run on, and which provider serves a call."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _native
from ._intercept import intercept

contexts: list[int | None] = [None]  # The process default, and those that this package has made.


@dataclass(frozen=True)
class Device:
    id: str
    """"cpu", or "gpu:N" with HIP's ordinal, which is also PyTorch's."""
    name: str
    arch: str
    physical_arch: str
    memory_bytes: int
    compute_units: int
    wave_size: int
    integrated: bool
    recommended: bool


@dataclass(frozen=True)
class Plan:
    provider: str
    workspace_bytes: int


def devices() -> list[Device]:
    """The visible GPUs, then the CPU. It does not initialise HIP."""
    return [Device(*fields) for fields in _native.devices()]


def last_provider() -> str:
    """What served this thread's latest operation; empty if that failed or had no work."""
    return _native.last_provider()


def release_scratch() -> None:
    """Frees the scratch memory that the library keeps, except any that a captured graph uses."""
    for context in contexts:
        _native.release_scratch(context)


def explain(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Every candidate for a call, with its verdict. Nothing is loaded or computed.

    As in `explain(attention, q, k, v, causal=True)`. `function` may be anything that uses this
    package, such as a layer: it is stopped at its first operation, which is the one explained.
    """
    return dict(json.loads(intercept(_native.Call.explain, function, args, kwargs)))


def prepare(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Plan:
    """Chooses, loads and allocates now, so that the call can be captured. Used like `explain`."""
    return Plan(*intercept(_native.Call.prepare, function, args, kwargs))


def tune(
    function: Callable[..., object],
    /,
    *args: Any,
    seconds: float = 0.2,
    dry_run: bool = False,
    **kwargs: Any,
) -> dict[str, Any]:
    """Times each contender for `seconds`, and returns the timings. Used like `explain`.

    Unless `dry_run`, the winner serves such calls from then on. Outputs are left undefined.
    """
    report = intercept(lambda call: call.tune(seconds, bool(dry_run)), function, args, kwargs)
    return dict(json.loads(report))
