"""Checkpoints' weights from Python: the functions, and the layer with its gradients."""

import copy
import itertools
import unittest

import gguf
import numpy as np
import torch
import torch.nn.functional as F
from accuracy import DEVICE, worst_share
from torch import nn

import rocm_dispatch as rd
from rocm_dispatch.torch import QuantizedExperts, QuantizedLinear, _quantized_operators

TYPES = (torch.float32, torch.float16, torch.bfloat16)


def gptq_layer(n=24, k=128, seed=0):
    """With act-order and a bias, under the names that a model has."""
    torch.manual_seed(seed)
    tensors = {
        "proj.qweight": torch.randint(-(2**31), 2**31, (k // 8, n), dtype=torch.int32),
        "proj.qzeros": torch.full((k // 32, n // 8), 0x77777777, dtype=torch.int32),
        "proj.scales": (torch.rand(k // 32, n) / 16).half(),
        "proj.g_idx": (torch.randperm(k) // 32).int(),
        "proj.bias": torch.randn(n),
        "other.qweight": torch.zeros(1),
    }
    tensors = {name: tensor.to(DEVICE) for name, tensor in tensors.items()}
    return QuantizedLinear.from_tensors("gptq", tensors, "proj."), tensors


class Functions(unittest.TestCase):
    def test_numpy_arrays_from_a_gguf_file(self):
        random = np.random.default_rng(0)
        kind = gguf.GGMLQuantizationType.Q5_1
        codes = gguf.quants.quantize(random.standard_normal((20, 64), np.float32), kind)
        dense = gguf.quants.dequantize(codes, kind)
        x = random.standard_normal((2, 3, 64), np.float32)
        checkpoint = rd.Checkpoint("q5_1", (20, 64), codes)
        for weights in (checkpoint, rd.import_weights(checkpoint)):
            np.testing.assert_array_equal(rd.dequantize(weights, rows=range(3, 19)), dense[3:19])
            np.testing.assert_allclose(rd.matmul_quantized(x, weights), x @ dense.T, atol=1e-4)

    def test_quantizing_moves_no_value_by_more_than_half_a_step(self):
        w = torch.randn(2, 21, 256, device=DEVICE)
        for symmetric in (False, True):
            checkpoint = rd.quantize(w, "pack_quantized", 64, symmetric=symmetric)
            self.assertEqual(checkpoint.zeros is None, symmetric)
            steps = (rd.dequantize(checkpoint) - w) / checkpoint.scales.repeat_interleave(64, -1)
            self.assertLessEqual(steps.abs().max().item(), 0.5001)
        once = rd.dequantize(rd.quantize(w, "mxfp4"))
        self.assertLess((once - w).norm() / w.norm(), 0.13)
        self.assertTrue(torch.equal(rd.dequantize(rd.quantize(once, "mxfp4")), once))

    def test_bad_input_names_the_cause(self):
        codes, x = torch.zeros(4, 18, dtype=torch.uint8), torch.zeros(32)
        good = rd.Checkpoint("q4_0", (4, 32), codes)
        for words, call in {
            "'q3_k'; it must be 'dense', 'q4_0'": lambda: rd.dequantize(
                rd.Checkpoint("q3_k", (4, 32), codes)
            ),
            r"shape \(128,\)": lambda: rd.dequantize(rd.Checkpoint("q4_0", (128,), codes)),
            "rows has step 2": lambda: rd.dequantize(good, rows=range(0, 4, 2)),
            "from first_row 3": lambda: rd.dequantize(good, rows=range(3, 5)),
            r"out has shape \(2, 32\)": lambda: rd.dequantize(good, out=torch.zeros(2, 32)),
            "out of range": lambda: rd.dequantize(good, rows=range(2**64, 2**64 + 2)),
            "x has 31 columns": lambda: rd.matmul_quantized(x[1:], good),
            "goes to matmul_4bit": lambda: rd.matmul_quantized(x, rd.quantize_4bit(x[None])),
            "format is 'awq'": lambda: rd.quantize(x[None], "awq"),
            "awq needs qweight": lambda: QuantizedLinear.from_tensors("awq", {"weight": codes}),
            "pass shape=": lambda: QuantizedLinear.from_tensors("q4_0", {"weight": codes}),
            r"bias has shape \(32,\)": lambda: QuantizedLinear(good, x),
        }.items():
            with self.assertRaisesRegex(rd.InvalidArgumentError, words):
                call()


class Layer(unittest.TestCase):
    def test_the_result_and_the_gradients(self):
        layer, tensors = gptq_layer()
        shifts = torch.arange(0, 32, 4, device=DEVICE)[:, None]
        codes = (tensors["proj.qweight"][:, None] >> shifts & 15).flatten(0, 1)
        dense = ((codes - 8) * tensors["proj.scales"][tensors["proj.g_idx"]].double()).T
        self.addCleanup(setattr, _quantized_operators, "_MOST_DENSE_VALUES", 1 << 24)
        for dtype, most in itertools.product(TYPES, (1 << 24, 1280)):
            _quantized_operators._MOST_DENSE_VALUES = most
            x = torch.randn(2, 5, 128, dtype=dtype, device=DEVICE, requires_grad=True)
            share = worst_share(
                lambda x, bias: torch.func.functional_call(layer, {"bias": bias}, x),
                lambda x, bias: F.linear(x, dense.to(x.dtype), bias),
                [x, layer.bias.to(dtype)],
                128,
            )
            self.assertLessEqual(share, 1, (dtype, most))

    def test_experts_and_their_gradients(self):
        torch.manual_seed(0)
        checkpoint = rd.quantize(torch.randn(4, 10, 64, device=DEVICE), "mxfp4")
        layer = QuantizedExperts(checkpoint, torch.randn(4, 10, device=DEVICE))
        dense = rd.dequantize(checkpoint)
        picked = torch.randint(-1, 3, (9, 2), device=DEVICE)

        def plain(x, bias):
            rows = x if x.dim() == 3 else x[:, None]
            out = (dense.to(x.dtype)[picked] @ rows[..., None])[..., 0] + bias[picked]
            return out * (picked >= 0)[..., None]

        for dtype, shape in itertools.product(TYPES, ((9, 64), (9, 2, 64))):
            x = torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=True)
            share = worst_share(
                lambda x, bias: torch.func.functional_call(layer, {"bias": bias}, (x, picked)),
                plain,
                [x, layer.bias.to(dtype)],
                64,
            )
            self.assertLessEqual(share, 1, (dtype, shape))

    def test_sizes_that_the_tensors_leave_open_are_not_guessed(self):
        def fp8(weight, scales):
            return {"weight": torch.zeros(weight).byte(), "weight_scale": torch.ones(scales)}

        packed = {"weight_packed": torch.zeros(1, 56).int(), "weight_scale": torch.ones(1, 4)}
        crossing = {"weight": torch.zeros(96, 1).byte(), "absmax": torch.ones(3)}
        for words, format, tensors, sizes in (
            ("2 scales along 192 weights", "fp8", fp8((192, 192), (2, 2)), {}),
            ("not one for each matrix or row", "fp8", fp8((2, 201, 64), (2, 2)), {}),
            ("4 groups in K = 448", "pack_quantized", packed, {}),
            ("blocks that cross rows", "nf4", crossing, {"shape": (2, 96)}),
            ("fp8 takes scale_block", "fp8", fp8((2, 64), (2, 2)), {"group_size": 32}),
            ("other formats group_size", "pack_quantized", packed, {"scale_block": (1, 128)}),
            ("dense has no weight_scale", "dense", fp8((2, 2), ()), {}),
        ):
            with self.assertRaisesRegex(rd.InvalidArgumentError, words):
                QuantizedLinear.from_tensors(format, tensors, **sizes)
        for scales in ((), (2,), (2, 1), (2, 201), (2, 2, 1)):
            layer = QuantizedExperts.from_tensors("fp8", fp8((2, 201, 64), scales))
            self.assertEqual(layer.shape, (2, 201, 64))

    def test_an_index_that_int32_cannot_hold_does_not_wrap(self):
        layer = QuantizedExperts(rd.quantize(torch.ones(2, 1, 32), "mxfp4"))
        with self.assertRaisesRegex(rd.InvalidArgumentError, "it must be from -1 to 1"):
            layer(torch.ones(1, 32), torch.tensor([[2**32]]))

    def test_copies_conversions_and_state_dicts_keep_the_weights(self):
        layer, other = gptq_layer()[0], gptq_layer(seed=1)[0]
        x = torch.randn(3, 128, device=DEVICE)
        other.load_state_dict(layer.state_dict())
        for same in (other, copy.deepcopy(layer).double()):
            self.assertTrue(torch.equal(same(x), layer(x)))
        with torch.autocast(DEVICE, torch.bfloat16):
            self.assertEqual(layer(x).dtype, torch.bfloat16)

    def test_a_state_dict_of_another_kind_is_refused(self):
        """The two have as many bytes."""
        codes = {"weight": torch.zeros(16, 18, dtype=torch.uint8)}
        layer, other = (
            QuantizedLinear.from_tensors(format, codes, shape=(16, 32))
            for format in ("q4_0", "iq4_nl")
        )
        with self.assertRaisesRegex(RuntimeError, "another format"):
            layer.load_state_dict(other.state_dict())

    def test_it_compiles_whole(self):
        model = nn.Sequential(gptq_layer()[0], nn.ReLU())
        x = torch.randn(3, 128, device=DEVICE, requires_grad=True)
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
        results = [(y, *torch.autograd.grad(y.sum(), x)) for y in (model(x), compiled(x))]
        torch.testing.assert_close(*results, rtol=0, atol=0)
