"""Runs CPU work for PyTorch on PyTorch's own OpenMP threads.

Those spin for milliseconds after each of its operations, and would take the cores from a second
pool. It also makes torch.set_num_threads apply.
"""

from __future__ import annotations

import functools
import os

import torch

from . import _library, _native
from ._dispatch import contexts


def cpu_context() -> int | None:
    """A context that uses PyTorch's threads, or None for the default one, which has its own."""
    threads = torch.get_num_threads()
    # In a forked child, GNU's runtime would wait for the parent's threads.
    return None if _library.forked and threads > 1 else _context_with(threads)


@functools.cache
def _context_with(threads: int) -> int | None:
    if os.environ.get("ROCM_DISPATCH_NUM_THREADS"):
        return None
    context = _native.openmp_context(os.fsencode(torch._C.__file__), threads)
    contexts.append(context)
    return context
