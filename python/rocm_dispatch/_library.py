"""Finds the extension and librocm_dispatch."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path

from ._errors import LibraryNotFoundError

__version__ = "1.1.0"

_SONAME = "librocm_dispatch.so.1"
_VARIABLE = "ROCM_DISPATCH_LIBRARY"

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


def _named_library() -> Path | None:
    if named := os.environ.get(_VARIABLE):
        path = Path(named).expanduser().absolute()
        return path / _SONAME if path.is_dir() else path
    return None


def find_extension(package_path: list[str]) -> None:
    """A wheel has it in the package. A checkout has it in a build, with nanobind's run time."""
    builds = [named.parent.parent] if (named := _named_library()) else []
    package, *own = prefixes()
    for folder in (package, *(build / "python/rocm_dispatch" for build in builds + own)):
        if (folder / "_native.abi3.so").exists():
            if folder != package:
                package_path.append(str(folder))
                sys.path.append(str(folder.parent))
            return
    raise LibraryNotFoundError(
        f"{package} lacks its extension. Install the wheel, or run ./dev run in the checkout"
    )


def _major_and_minor(version: str) -> tuple[int, int]:
    major, minor, *_ = version.split(".")
    return int(major), int(minor)


def _require_version(path: str, version: str) -> None:
    major, minor = _major_and_minor(__version__)
    if not (major, minor) <= _major_and_minor(version) < (major + 1, 0):
        raise LibraryNotFoundError(
            f"{path} has version {version}, but this package needs {major}.{minor} or a later "
            f"{major}.x. Set {_VARIABLE} to a library that matches"
        )


def load() -> None:
    """The extension calls this when it first needs the library."""
    from . import _native

    named = _named_library()
    usual = [*(prefix / "lib" / _SONAME for prefix in prefixes()), _SONAME]
    failures = []
    for path in map(str, [named] if named else usual):
        try:
            return _native.load_library(
                os.fsencode(path), functools.partial(_require_version, path)
            )
        except OSError as error:
            failures.append(f"\n  {error}")
    raise LibraryNotFoundError(
        f"Cannot load librocm_dispatch:{''.join(failures)}\n"
        f"Install the wheel, run ./dev run in a checkout, or set {_VARIABLE} to the library"
    )
