"""Acts on another package once it is imported, without being the one to import it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _is_whole(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not getattr(module.__spec__, "_initializing", False)


class _Watcher:
    """A finder that wraps the real loader. It is never removed: Python may be iterating."""

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self.name, self.action = name, action
        self.watching = True

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if self.watching and _is_whole(self.name):
            self._act()
        if not self.watching or name != self.name:
            return None
        self.watching = False
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.watching = True
        if spec is not None:
            spec.loader = _Loader(spec.loader, self._act)
        return spec  # type: ignore[no-any-return]

    def _act(self) -> None:
        self.watching = False
        self.action()


class _Loader:
    def __init__(self, real: Any, then: Callable[[], None]) -> None:
        self._real, self._then = real, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        self._real.exec_module(module)
        self._then()


def after_import(name: str, action: Callable[[], object]) -> None:
    """Calls `action` once the module is whole; if it is half-way now, at the next import after."""
    if _is_whole(name):
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))
