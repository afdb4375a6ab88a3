"""AMD's plug-in for PyTorch, for attention forward and GEMM in f32 and bf16."""

from __future__ import annotations

import os

import torch
from job import Job, Work
from torch_peer import allocating, configure, folded, view


class Zentorch:
    def __init__(self, threads: int, avx2: bool) -> None:
        if avx2:
            raise ImportError("it cannot be held to AVX2")
        # Or it would keep a packed copy of any b that it has seen before.
        os.environ["ZENDNNL_MATMUL_WEIGHT_CACHE"] = "0"
        import zentorch

        self.description = f"{zentorch.__version__}, {configure(threads)}"

    def prepare(self, job: Job) -> Work:
        operators = torch.ops.zentorch
        inputs = [view(array) for array in job.inputs]
        if job.kind == "gemm":
            (a, b), out, prepacked = inputs, view(job.outputs[0]), job.variant == "prepacked"
            if prepacked:
                b = operators.zentorch_weight_prepack_for_linear(b)
            linear = operators.zentorch_linear_unary.out
            return Work(lambda: linear(a, b, is_weight_prepacked=prepacked, out=out))
        q, k, v = folded(*inputs) if job.variant == "folded" else inputs
        is_causal = job.kind == "prefill"
        return allocating(job, lambda: operators.zentorch_sdpa(q, k, v, 0.0, is_causal)[:1])
