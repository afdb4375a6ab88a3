"""ggml, for decoding and for quantized products. It does those of NF4 in IQ4_NL.

ROCD_BENCH_GGML names a folder of a build with GGML_CPU_ALL_VARIANTS, which has a library for each
generation of CPU. A generic build would be no match, since it does not use AVX at all.
"""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Iterable
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy
from job import BLOCKSIZE, Array, Job, Work

TYPES = {
    "f32": 0,
    "f16": 1,
    "q4_0": 2,
    "q4_k": 12,
    "q6_k": 14,
    "iq4_nl": 20,
    "bf16": 30,
    "mxfp4": 39,
}
REPACKED = ("q4_0", "q4_k", "iq4_nl")  # Ollama's build crashes if asked to repack the others.
IQ4_NL_BLOCK = 32
REPACK_BUFFER_TYPE = "_Z35ggml_backend_cpu_repack_buffer_typev"
EXTRA_BUFFER_TYPES = "_Z39ggml_backend_cpu_get_extra_buffer_typesv"


class Pointer(c_void_p):
    """ctypes hands a subclass back as it is, where it would turn c_void_p into an int."""


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


def as_f32(array: Array) -> Any:
    if array.type == "bf16":
        return (numpy.frombuffer(array.memory, "u2").astype("u4") << 16).view("f4")
    return numpy.frombuffer(array.memory, "f2" if array.type == "f16" else "f4").astype("f4")


def store(values: Any, array: Array) -> None:
    if array.type == "bf16":
        values = ((values.view("u4") + 0x8000) >> 16).astype("u2")
    array.memory[:] = (values.astype("f2") if array.type == "f16" else values).tobytes()


def as_iq4_nl(packed: Any, absmax: Any) -> Any:
    """The same codes and scales. A block is an f16 scale, then codes i and i + 16 in byte i."""
    pairs = packed.reshape(-1, 2, IQ4_NL_BLOCK // 4)
    blocks = numpy.empty((len(pairs), 2 + IQ4_NL_BLOCK // 2), "u1")
    scales = (absmax / 128).astype("f2").repeat(BLOCKSIZE // IQ4_NL_BLOCK)
    blocks[:, :2] = scales.view("u1").reshape(-1, 2)
    blocks[:, 2::2] = pairs[:, 0] >> 4 | pairs[:, 1] & 0xF0
    blocks[:, 3::2] = pairs[:, 0] & 0x0F | pairs[:, 1] << 4
    return blocks


def as_mxfp4(codes: Any, scales: Any) -> Any:
    """From gpt-oss's order. A block is the scale, then codes i and i + 16 in byte i."""
    pairs = codes.reshape(-1, 2, 8)
    blocks = numpy.empty((len(pairs), 17), "u1")
    blocks[:, 0] = scales
    blocks[:, 1::2] = pairs[:, 0] & 0x0F | pairs[:, 1] << 4
    blocks[:, 2::2] = pairs[:, 0] >> 4 | pairs[:, 1] & 0xF0
    return blocks


def matrices_of(job: Job) -> tuple[str, Iterable[Any]]:
    """ggml's name for the type of a product's weights, and the bytes of each matrix."""
    stored = job.inputs[1:]
    codes, *rest = (numpy.frombuffer(a.memory, "u1").reshape(a.shape[0], -1) for a in stored)
    kind = job.kind.partition(":")[2]
    if not kind:
        return "iq4_nl", map(as_iq4_nl, codes, rest[0].view("f4"))
    return kind, map(as_mxfp4, codes, rest[0]) if kind == "mxfp4" else codes


class Ggml:
    def __init__(self, threads: int, avx2: bool) -> None:
        folder = Path(os.environ.get("ROCD_BENCH_GGML") or "/nonexistent")
        variants = sorted(folder.glob("libggml-cpu-haswell.so" if avx2 else "libggml-cpu-*.so"))
        if not variants:
            raise ImportError("ROCD_BENCH_GGML names no folder with libggml-cpu-*.so")
        ctypes.CDLL(str(folder / "libggml-base.so"))
        best = max(variants, key=lambda path: int(ctypes.CDLL(str(path)).ggml_backend_score()))
        self.library = ctypes.CDLL(str(best))
        self.silence = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *_: None)
        self.call("log_set", self.silence, None)

        self.backend = self.call("backend_cpu_init")
        parameters = ctypes.create_string_buffer(4096)  # More than a ggml_threadpool_params.
        self.call("threadpool_params_init", parameters, threads)
        self.call(
            "backend_cpu_set_threadpool", self.backend, self.call("threadpool_new", parameters)
        )
        self.call("backend_cpu_set_n_threads", self.backend, threads)
        self.plain = self.call("backend_cpu_buffer_type")
        self.repacking = self.repacking_buffer_type()

        records = folder.glob("../../conda-meta/*.json")
        origin = "".join(f"from {' '.join(r.name.rsplit('-', 2)[:2])}, " for r in records)
        variant = best.stem.removeprefix("libggml-cpu-")
        layout = "repacked" if self.repacking else "plain"
        self.description = f"{origin}{variant} kernels, {layout} weights, {threads} threads"

    def call(self, name: str, *arguments: object, returns: Any = Pointer) -> Any:
        function = self.library[f"ggml_{name}"]
        function.restype = returns
        return function(*arguments)

    def repacking_buffer_type(self) -> Any:
        """Where llama.cpp keeps weights: interleaved, for kernels that do several rows at once."""
        if not self.call("cpu_has_avx2", returns=c_int):
            return None
        repacking = self.library[REPACK_BUFFER_TYPE]
        repacking.restype = Pointer
        buffer_type = repacking()
        # Ollama's build has these kernels but leaves them off the std::vector that enables them.
        enabled = self.library[EXTRA_BUFFER_TYPES]
        enabled.restype = ctypes.POINTER(c_size_t * 3)
        vector = enabled().contents  # Its beginning, its end, and the end of its storage.
        if vector[0] == 0:
            libc = ctypes.CDLL(None)
            libc.malloc.restype = c_void_p
            storage = libc.malloc(c_size_t(8))  # The vector frees it.
            c_void_p.from_address(storage).value = buffer_type.value
            vector[:] = storage, storage + 8, storage + 8
        return buffer_type

    def context(self) -> Any:
        return self.call("init", InitParams(1 << 16, None, True))

    def tensor(self, kind: str, shape: tuple[int, ...], data: Any, buffer_type: Any = None) -> Any:
        context = self.context()
        sizes = (c_int64 * len(shape))(*reversed(shape))
        tensor = self.call("new_tensor", context, TYPES[kind], len(shape), sizes)
        self.call("backend_alloc_ctx_tensors_from_buft", context, buffer_type or self.plain)
        self.transfer("set", tensor, data)
        return tensor

    def transfer(self, direction: str, tensor: Any, data: Any) -> None:
        address = c_void_p(data.ctypes.data)
        self.call(
            f"backend_tensor_{direction}", tensor, address, c_size_t(0), c_size_t(data.nbytes)
        )

    def plan(self, operation: str, *arguments: object) -> tuple[Any, Any]:
        """A graph of one operation, ready to run, and its result."""
        context = self.context()
        result = self.call(operation, context, *arguments)
        self.call("backend_alloc_ctx_tensors_from_buft", context, self.plain)
        graph = self.call("new_graph_custom", context, c_size_t(16), False)
        self.call("build_forward_expand", graph, result)
        return self.call("backend_graph_plan_create", self.backend, graph), result

    def prepare(self, job: Job) -> Work:
        first, *others = job.inputs
        # Activations are f32 in ggml, whatever the type of the weights or the cache.
        activations = self.tensor("f32", first.shape, as_f32(first))
        if job.kind == "decode":
            k, v = (self.tensor(a.type, a.shape, numpy.frombuffer(a.memory, "u1")) for a in others)
            scale, none = c_float(first.shape[-1] ** -0.5), c_float(0)
            plans = [self.plan("flash_attn_ext", activations, k, v, None, scale, none, none)]
        else:
            kind, matrices = matrices_of(job)
            shape = job.outputs[0].shape[-1], first.shape[-1]
            place = self.repacking if job.variant != "unrepacked" and kind in REPACKED else None
            weights = [self.tensor(kind, shape, matrix, place) for matrix in matrices]
            plans = [self.plan("mul_mat", matrix, activations) for matrix in weights]

        def store_first() -> None:
            values = as_f32(job.outputs[0])
            self.transfer("get", plans[0][1], values)
            store(values, job.outputs[0])

        compute, turns = self.library.ggml_backend_graph_plan_compute, itertools.cycle(plans)
        return Work(lambda: compute(self.backend, next(turns)[0]), store_first)
