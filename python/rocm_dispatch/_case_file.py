"""Saves a call as a safetensors file that `rocm-dispatch run` and `explain` accept."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ._intercept import intercept


def save_case(
    path: str | os.PathLike[str], function: Callable[..., object], /, *args: Any, **kwargs: Any
) -> None:
    """Saves a call's inputs and options, without making it. Used like `explain`.

    Transposed matrices and (B, S, H, D) storage keep their layout; other strides become dense.
    """
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("the path holds a null byte")
    intercept(lambda call: call.save(name, os.fspath(path)), function, args, kwargs)
