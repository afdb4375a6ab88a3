"""Runs one peer for rocm_dispatch_bench, which holds the other end of standard input's socket.

Usage: serve.py PEER THREADS native|avx2

| Request                                                 | Answer                               |
|---------------------------------------------------------|--------------------------------------|
| start                                                   | ok DESCRIPTION                       |
| load ID KIND VARIANT INPUT... -> OUTPUT..., then inputs | ok SECONDS of one call, then outputs |
| time ID CALLS                                           | ok SECONDS                           |

Any request may be answered "no REASON" instead.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import os
import socket
import sys
import time

from job import Array, Job, Peer, Work

PEERS = {
    "PyTorch": "torch_peer",
    "bitsandbytes": "bitsandbytes_peer",
    "zentorch": "zentorch_peer",
    "MKL": "blas_peers",
    "OpenBLAS": "blas_peers",
    "ggml": "ggml_peer",
}
# Variables that begin so choose a peer's kernels or threads. The benchmark's own settings replace them.
SETTINGS = (
    "ATEN_",
    "BLIS_",
    "DNNL_",
    "GGML_",
    "GOMP_",
    "KMP_",
    "MKL_",
    "OMP_",
    "ONEDNN_",
    "OPENBLAS_",
    "ZENDNNL_",
    "ZENTORCH_",
)
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def keep_freed_memory() -> None:
    """A peer that must allocate its outputs then pays for no page faults, as if it had not."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)


def start(name: str, threads: int, avx2: bool) -> Peer:
    # The libraries read these as they load.
    for variable in [each for each in os.environ if each.startswith(SETTINGS)]:
        del os.environ[variable]
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    if avx2:
        os.environ.update(HELD_TO_AVX2)
    keep_freed_memory()
    peer: Peer = getattr(importlib.import_module(PEERS[name]), name.capitalize())(threads, avx2)
    gc.disable()
    return peer


def seconds_for(work: Work, calls: int) -> float:
    run = work.run
    begin = time.perf_counter()
    for _ in range(calls):
        run()
    return time.perf_counter() - begin


def serve(name: str, threads: int, avx2: bool) -> None:
    channel = socket.socket(fileno=sys.stdin.fileno()).makefile("rwb")
    loaded: dict[str, tuple[Job, Work]] = {}  # A job owns the memory that its work points at.
    while line := channel.readline():
        verb, *words = line.decode().split()
        results: list[Array] = []
        try:
            if verb == "start":
                peer = start(name, threads, avx2)
                answer = f"ok {peer.description}"
            elif verb == "load":
                key, kind, variant, *arrays = words
                arrow = arrays.index("->")
                inputs, outputs = arrays[:arrow], arrays[arrow + 1 :]
                job = Job(kind, variant, [*map(Array, inputs)], [*map(Array, outputs)])
                for array in job.inputs:
                    channel.readinto(array.memory)
                work = peer.prepare(job)
                loaded[key] = job, work
                answer = f"ok {seconds_for(work, 1)}"
                work.store()
                results = job.outputs
            else:
                answer = f"ok {seconds_for(loaded[words[0]][1], int(words[1]))}"
        except Exception as error:  # noqa: BLE001 - whatever a peer raises is its row's note.
            answer = "no " + (str(error) or type(error).__name__).splitlines()[0]
        channel.write(f"{answer}\n".encode())
        for array in results:
            channel.write(array.memory)
        channel.flush()


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "avx2")
