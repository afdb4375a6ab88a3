"""PyTorch, for attention and for GEMM in f16 and bf16."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from job import Array, Job, Work

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "u8": torch.uint8}


def view(array: Array) -> Any:
    return torch.frombuffer(array.memory, dtype=TYPES[array.type]).view(array.shape)


def allocating(job: Job, call: Callable[[], Sequence[Any]]) -> Work:
    """For a call that takes no outputs, and returns its own."""
    results: list[Any] = []

    def run() -> None:
        results.clear()  # So that the next results reuse this memory.
        results.extend(call())

    def store() -> None:
        for output, result in zip(job.outputs, results):
            view(output).copy_(result.reshape(output.shape))

    return Work(run, store)


def folded(q: Any, k: Any, v: Any) -> list[Any]:
    """For decoding. The query heads that share a KV head become its rows, so it is read once."""
    return [q.view(1, k.shape[1], -1, q.shape[-1]), k, v]


def configure(threads: int) -> str:
    """Returns the instruction set and the threads in use."""
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    return f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


class Pytorch:
    def __init__(self, threads: int, avx2: bool) -> None:
        native = torch.ops.mkldnn._is_mkldnn_bf16_supported()
        products = "oneDNN for bf16 GEMM" if native else "no kernel for 16-bit GEMM"
        self.description = f"{torch.__version__}, {configure(threads)}, flash attention, {products}"
        # Better an error than a quiet fall back to the slow kernel.
        torch.backends.cuda.enable_math_sdp(False)

    def prepare(self, job: Job) -> Work:
        inputs = [view(array) for array in job.inputs]
        if job.kind == "gemm":
            a, transposed, out = inputs[0], inputs[1].T, view(job.outputs[0])
            return Work(lambda: torch.mm(a, transposed, out=out))
        if job.kind == "backward":
            # The kernels that autograd would reach, without autograd.
            *qkv, dout = inputs
            forward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
            backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
            out, lse = forward(*qkv, 0.0, True)
            return allocating(job, lambda: backward(dout, *qkv, out, lse, 0.0, True))
        attention = torch.nn.functional.scaled_dot_product_attention
        if job.variant == "folded":
            inputs = folded(*inputs)
        options: dict[str, Any] = {"is_causal" if job.kind == "prefill" else "enable_gqa": True}
        return allocating(job, lambda: [attention(*inputs, **options)])
