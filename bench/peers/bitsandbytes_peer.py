"""bitsandbytes, for the NF4 operations."""

from __future__ import annotations

import bitsandbytes
import torch
from bitsandbytes import cextension, functional
from job import BLOCKSIZE, Job, Work
from torch_peer import allocating, configure, view


class Bitsandbytes:
    def __init__(self, threads: int, avx2: bool) -> None:
        if type(cextension.lib) is cextension.ErrorHandlerMockBNBNativeLibrary:
            raise ImportError("bitsandbytes did not load its native kernels")
        self.fuses = functional.has_avx512bf16() and not avx2
        product = "fused product" if self.fuses else "no fused product without AVX512-BF16"
        self.description = f"{bitsandbytes.__version__}, {configure(threads)}, {product}"

    def prepare(self, job: Job) -> Work:
        inputs = [view(array) for array in job.inputs]
        if job.kind == "quantize":
            quantize = torch.ops.bitsandbytes.quantize_4bit.default
            return allocating(job, lambda: quantize(inputs[0], BLOCKSIZE, "nf4", torch.uint8))

        _, rows, pairs = inputs[-2].shape
        shape = torch.Size((rows, 2 * pairs))
        packed, absmax = inputs[-2].view(-1, 1), inputs[-1].view(-1)
        if job.kind == "dequantize":
            dequantize = torch.ops.bitsandbytes.dequantize_4bit.default
            dtype = view(job.outputs[0]).dtype
            return allocating(
                job, lambda: [dequantize(packed, absmax, BLOCKSIZE, "nf4", shape, dtype)]
            )

        # The layer picks the fastest kernel, and rearranges the weights for it on its first call.
        x = inputs[0]
        code = functional.get_4bit_type("nf4", device="cpu")
        state = functional.QuantState(absmax, shape, code, BLOCKSIZE, "nf4", x.dtype)
        layer = bitsandbytes.nn.LinearNF4(shape[1], rows, False, x.dtype, device="meta").eval()
        layer.weight = bitsandbytes.nn.Params4bit(
            packed, quant_state=state, quant_type="nf4", bnb_quantized=True
        )
        layer.support_avx512bf16_for_cpu = self.fuses
        layer(x)
        return allocating(job, lambda: [layer(x)])
