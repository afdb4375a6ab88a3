"""Finds librocm_dispatch and loads it, on first use."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
from pathlib import Path

from . import _abi
from ._errors import ERROR_OF_STATUS, LaunchError, LibraryNotFoundError

__version__ = "1.0.0"

_SONAME = "librocm_dispatch.so.1"
_VARIABLE = "ROCM_DISPATCH_LIBRARY"

contexts: list[int | None] = [None]  # The process default, and those that this package has made.
forked = False


def _note_fork() -> None:
    global forked
    forked = True


os.register_at_fork(after_in_child=_note_fork)


def prefixes() -> list[Path]:
    """Where bin/ and lib/ may be: in the wheel, or in the build folder of a checkout."""
    package = Path(__file__).resolve().parent
    checkout = package.parent.parent
    if (checkout / "include/rocm_dispatch/rocm_dispatch.h").exists():
        return [package, checkout / "build"]
    return [package]


def _candidates() -> list[str]:
    if named := os.environ.get(_VARIABLE):
        path = Path(named).expanduser().absolute()
        return [str(path / _SONAME if path.is_dir() else path)]
    return [*(str(prefix / "lib" / _SONAME) for prefix in prefixes()), _SONAME]


def _major_and_minor(version: str) -> tuple[int, int]:
    major, minor, *_ = version.split(".")
    return int(major), int(minor)


def _load(path: str) -> ctypes.CDLL:
    loaded = ctypes.CDLL(path)  # Unlike PyDLL, it releases the GIL for each call.
    loaded.rocd_version.restype = ctypes.c_char_p
    version = loaded.rocd_version().decode()
    major, minor = _major_and_minor(__version__)
    if not (major, minor) <= _major_and_minor(version) < (major + 1, 0):
        raise LibraryNotFoundError(
            f"{path} has version {version}, but this package needs {major}.{minor} or a later "
            f"{major}.x. Set {_VARIABLE} to a library that matches"
        )
    for name, (result, *arguments) in _abi.FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


@functools.cache
def library() -> ctypes.CDLL:
    failures = []
    for path in _candidates():
        try:
            return _load(path)
        except (OSError, AttributeError) as error:
            failures.append(f"\n  {error}")
    raise LibraryNotFoundError(
        f"Cannot load librocm_dispatch:{''.join(failures)}\n"
        f"Install the wheel, run ./dev run in a checkout, or set {_VARIABLE} to the library"
    )


@functools.cache
def format_codes(function: str = "rocd_format_name") -> dict[str, int]:
    name_of = library()[function]
    name_of.restype = ctypes.c_char_p
    names = itertools.takewhile(bool, map(name_of, itertools.count(1)))
    return {name.decode(): code for code, name in enumerate(names, 1)}


def check(status: int) -> None:
    if status:
        message = library().rocd_last_error().decode(errors="replace")
        raise ERROR_OF_STATUS.get(status, LaunchError)(message)


def create_context() -> int | None:
    """A context that lasts as long as the process."""
    context = ctypes.c_void_p()
    check(library().rocd_context_create(None, ctypes.byref(context)))
    contexts.append(context.value)
    return context.value
