"""Runs CPU work for PyTorch on PyTorch's own OpenMP threads.

Those spin for milliseconds after each of its operations, and would take the cores from a second
pool. It also makes torch.set_num_threads apply.
"""

from __future__ import annotations

import ctypes
import functools
import os

import torch

from . import _library
from ._library import check, library


@functools.cache
def _gomp_parallel() -> ctypes.c_void_p | None:
    """The entry point to which PyTorch is bound. GNU's, LLVM's and Intel's runtimes all have it."""
    for scope in (None, torch._C.__file__):
        if function := getattr(ctypes.CDLL(scope), "GOMP_parallel", None):
            return ctypes.cast(function, ctypes.c_void_p)
    return None


def cpu_context() -> int | None:
    """A context that uses PyTorch's threads, or None for the default one, which has its own."""
    threads = torch.get_num_threads()
    # In a forked child, GNU's runtime would wait for the parent's threads.
    return None if threads > 1 and _library.forked else _context_with(threads)


@functools.cache
def _context_with(threads: int) -> int | None:
    parallel = _gomp_parallel()
    if parallel is None or os.environ.get("ROCM_DISPATCH_NUM_THREADS"):
        return None
    context = _library.create_context()
    parallel_for = ctypes.cast(library().rocd_openmp_parallel_for, ctypes.c_void_p)
    check(library().rocd_set_parallel_for(context, parallel_for, parallel, threads))
    return context
