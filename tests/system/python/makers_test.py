"""Seeded random bytes decode as each format's own package decodes them.

ROCD_TEST_FULL=1 draws 50 times as many.
"""

import importlib.util
import os
import unittest
from pathlib import Path

import bitsandbytes.functional as bnb
import gguf
import ml_dtypes
import numpy as np
import torch
from accuracy import DEVICE
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import rocm_dispatch as rd
from rocm_dispatch.torch import QuantizedExperts, QuantizedLinear

SEEDS = range(100 if os.environ.get("ROCD_TEST_FULL") == "1" else 2)
GGUF_TYPES = [
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
]
N, K = 40, 768


def one_file_of(package, path):
    """These files need only PyTorch, unlike the packages around them."""
    folder = Path(importlib.util.find_spec(package).origin).parent
    spec = importlib.util.spec_from_file_location(f"{package}_file", folder / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


awq = one_file_of("awq", "utils/packing_utils.py")
compressed = one_file_of("compressed_tensors", "compressors/pack_quantized/helpers.py")


def random_bits(dtype, *shape):
    return torch.randint(256, (*shape[:-1], shape[-1] * dtype.itemsize)).byte().view(dtype)


def values_of(codes, dtype):
    return torch.from_numpy(codes.numpy().view(dtype).astype(np.float32))


class Makers(unittest.TestCase):
    def draws(self):
        for seed in SEEDS:
            torch.manual_seed(seed)
            yield seed

    def assert_decodes_to(self, expected, format, tensors, **sizes):
        on_device = {name: tensor.to(DEVICE) for name, tensor in tensors.items()}
        kind = QuantizedLinear if expected.dim() == 2 else QuantizedExperts
        layer = kind.from_tensors(format, on_device, **sizes)
        ours = rd.dequantize(layer.imported, expected.dtype).cpu()
        torch.testing.assert_close(
            ours, expected, rtol=0, atol=0, equal_nan=True, msg=lambda text: f"{format}: {text}"
        )

    def test_gguf(self):
        for _ in self.draws():
            for name in GGUF_TYPES:
                kind = gguf.GGMLQuantizationType[name]
                columns, size = gguf.GGML_QUANT_SIZES[kind]
                codes = random_bits(torch.uint8, N, K // columns * size)
                with np.errstate(all="ignore"):
                    expected = torch.from_numpy(gguf.quants.dequantize(codes.numpy(), kind))
                format = "gguf_mxfp4" if name == "MXFP4" else name.lower()
                self.assert_decodes_to(expected, format, {"weight": codes}, shape=(N, K))

    def test_awq_and_its_conversion_to_gptq(self):
        for seed in self.draws():
            group = (128, 32, 64, K)[seed % 4]
            codes = random_bits(torch.int32, K, N // 8)
            zeros = random_bits(torch.int32, K // group, N // 8)
            scales = random_bits(torch.float16, K // group, N)
            expected = awq.dequantize_gemm(codes, zeros, scales, 4, group).T
            stored = {"qweight": codes, "qzeros": zeros, "scales": scales}
            self.assert_decodes_to(expected, "awq", stored)
            stored["qweight"], stored["qzeros"] = awq.unpack_reorder_pack(codes, zeros, 4)
            self.assert_decodes_to(expected, "gptq", stored)

    def test_compressed_tensors(self):
        for seed in self.draws():
            stored = {
                "weight_packed": random_bits(torch.int32, N, K // 8),
                "weight_scale": random_bits(torch.bfloat16, N, K // 128),
                "weight_shape": torch.tensor([N, K]),
            }
            values = compressed.unpack_from_int32(stored["weight_packed"], 4, (N, K))
            if seed % 2 == 1:
                zeros = stored["weight_zero_point"] = random_bits(torch.int32, N // 8, K // 128)
                zeros = compressed.unpack_from_int32(zeros, 4, (N, K // 128), packed_dim=0)
                values = values - zeros.repeat_interleave(128, 1)
            expected = values * stored["weight_scale"].repeat_interleave(128, 1)
            self.assert_decodes_to(expected, "pack_quantized", stored)

    def test_mxfp4_as_in_gpt_oss(self):
        for _ in self.draws():
            blocks = random_bits(torch.uint8, 3, N, K // 32, 16)
            # Transformers does not take 255 for NaN, as E8M0 does.
            scales = random_bits(torch.uint8, 3, N, K // 32).clamp(max=254)
            expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).mT.cpu()
            self.assert_decodes_to(expected, "mxfp4", {"blocks": blocks, "scales": scales})

    def test_fp8_with_each_kind_of_scale(self):
        for _ in self.draws():
            codes = random_bits(torch.uint8, 201, K)
            values = values_of(codes, ml_dtypes.float8_e4m3fn)
            weight = codes.view(torch.float8_e4m3fn)
            for scale in (torch.tensor(0.37), torch.rand(201, 1)):
                stored = {"weight": weight, "weight_scale": scale}
                self.assert_decodes_to(values * scale, "fp8", stored)
            powers = random_bits(torch.uint8, 2, K // 128)
            scales = values_of(powers, ml_dtypes.float8_e8m0fnu)
            expected = values * scales.repeat_interleave(128, 0)[:201].repeat_interleave(128, 1)
            for scale in (scales, powers.view(torch.float8_e8m0fnu)):
                stored = {"weight": weight, "weight_scale_inv": scale}
                self.assert_decodes_to(expected, "fp8", stored)

    def test_bitsandbytes(self):
        for _ in self.draws():
            for format in ("nf4", "fp4"):
                codes, absmax = random_bits(torch.uint8, N * K // 2, 1), torch.rand(N * K // 64)
                state = bnb.QuantState(
                    absmax, torch.Size((N, K)), blocksize=64, quant_type=format, dtype=torch.float32
                )
                stored = {"weight": codes, "weight.absmax": absmax}
                expected = bnb.dequantize_4bit(codes, state)
                self.assert_decodes_to(expected, format, stored, shape=(N, K))
