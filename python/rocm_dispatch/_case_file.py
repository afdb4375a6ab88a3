"""Saves a call as a safetensors file that `rocm-dispatch run` and `explain` accept."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

from . import _abi
from ._call import intercept
from ._library import check, library


def save_case(
    path: str | os.PathLike[str], function: Callable[..., object], /, *args: Any, **kwargs: Any
) -> None:
    """Saves a call's inputs and options, without making it. Used like `explain`.

    Transposed matrices and (B, S, H, D) storage keep their layout; other strides become dense.
    """
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("the path holds a null byte")
    call = intercept(function, *args, **kwargs)
    prototype = ctypes.CFUNCTYPE(*_abi.FUNCTIONS["rocd_save_case"], use_errno=True)
    save = prototype(("rocd_save_case", library()))
    status = save(call.context, call.operation, ctypes.addressof(call.args), call.stream, name)
    if status == _abi.ROCD_FILE_ERROR:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fspath(path))
    check(status)
