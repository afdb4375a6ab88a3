"""What there is to run on, and which provider serves a call."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._call import Call, intercept
from ._errors import InvalidArgumentError, NotPreparedError
from ._library import check, contexts, library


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


def _device(index: int) -> Device:
    info = _abi.rocd_device_info(ctypes.sizeof(_abi.rocd_device_info))
    check(library().rocd_get_device_info(None, index, ctypes.byref(info)))
    return Device(
        id="cpu" if info.device.type == _abi.ROCD_DEVICE_CPU else f"gpu:{info.device.id}",
        name=info.name.decode(errors="replace"),
        arch=info.arch.decode(),
        physical_arch=info.physical_arch.decode(),
        memory_bytes=info.memory_bytes,
        compute_units=info.compute_units,
        wave_size=info.wave_size,
        integrated=bool(info.flags & _abi.ROCD_DEVICE_INTEGRATED),
        recommended=bool(info.flags & _abi.ROCD_DEVICE_RECOMMENDED),
    )


def devices() -> list[Device]:
    """The visible GPUs, then the CPU. It does not initialise HIP."""
    count = ctypes.c_int32()
    check(library().rocd_device_count(None, ctypes.byref(count)))
    return [_device(index) for index in range(count.value)]


def last_provider() -> str:
    """What served this thread's latest operation; empty if that failed or had no work."""
    name: bytes = library().rocd_last_provider()
    return name.decode()


def release_scratch() -> None:
    """Frees the scratch memory that the library keeps, except any that a captured graph uses."""
    for context in contexts:
        check(library().rocd_release_scratch(context))


def _report(function: Callable[..., int], call: Call, *more: object) -> dict[str, Any]:
    text = ctypes.c_char_p()
    args = ctypes.byref(call.args)
    check(function(call.context, call.operation, args, *more, ctypes.byref(text)))
    try:
        report: dict[str, Any] = json.loads(text.value or b"")
        return report
    finally:
        library().rocd_string_free(text)


def explain_call(call: Call) -> dict[str, Any]:
    return _report(library().rocd_explain, call)


def explain(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Every candidate for a call, with its verdict. Nothing is loaded or computed.

    As in `explain(attention, q, k, v, causal=True)`. `function` may be anything that uses this
    package, such as a layer: it is stopped at its first operation, which is the one explained.
    """
    return explain_call(intercept(function, *args, **kwargs))


def prepare(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Plan:
    """Chooses, loads and allocates now, so that the call can be captured. Used like `explain`."""
    plan = intercept(function, *args, **kwargs).prepare()
    return Plan(plan.provider.decode(), plan.workspace_bytes)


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
    call = intercept(function, *args, **kwargs)
    flags = _abi.ROCD_TUNE_DRY_RUN if dry_run else 0
    options = _abi.rocd_tune_options(ctypes.sizeof(_abi.rocd_tune_options), flags, seconds)
    return call.write_with(
        lambda: _report(library().rocd_tune, call, call.stream, ctypes.byref(options)),
        (InvalidArgumentError, NotPreparedError),  # Other errors may follow the first trial.
    )
