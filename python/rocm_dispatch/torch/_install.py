"""Puts this library under PyTorch's and bitsandbytes' own operators."""

from __future__ import annotations

import torch

from .._errors import UnsupportedError
from .._import_hook import after_import
from ._serve_bitsandbytes import serve_bitsandbytes
from ._serve_sdpa import serve_sdpa
from ._takeover import log

_CACHE_TAG = "+rocm_dispatch"
_libraries: dict[str, torch.library.Library] = {}


def add_bitsandbytes() -> None:
    if _libraries and "bitsandbytes" not in _libraries:
        _libraries["bitsandbytes"] = serve_bitsandbytes()


def _separate_compiled_graphs(installed: bool) -> None:
    """The compiler remembers an operator's kernel, and shares its graphs with other processes."""
    from torch.compiler import config  # Not in the oldest PyTorch that the rest supports.

    torch.ops.aten.scaled_dot_product_attention.default._dispatch_cache.clear()
    tag = config.cache_key_tag.replace(_CACHE_TAG, "")
    config.cache_key_tag = tag + _CACHE_TAG if installed else tag


def install() -> None:
    """Serves scaled_dot_product_attention, and bitsandbytes' 4-bit operators once it is imported.

    What the library cannot serve goes to the original. Calling it again does nothing.
    """
    if _libraries:
        return
    if not hasattr(torch.library, "get_kernel"):
        raise UnsupportedError(f"install() needs PyTorch 2.9 or later, not {torch.__version__}")
    _libraries["aten"] = serve_sdpa()
    _separate_compiled_graphs(installed=True)
    after_import("bitsandbytes", add_bitsandbytes)
    log.warning(
        "rocm_dispatch serves scaled_dot_product_attention and bitsandbytes' 4-bit operators on %s",
        "the CPU and AMD GPUs" if torch.version.hip else "the CPU",
    )


def uninstall() -> None:
    """Restores the original kernels."""
    while _libraries:
        _libraries.popitem()[1]._destroy()
    _separate_compiled_graphs(installed=False)
