"""install(): PyTorch's and bitsandbytes' own functions reach the library, or else the original."""

import contextlib
import unittest
from unittest import mock

import bitsandbytes as bnb
import torch
from compile_test import BACKEND
from options_test import CLOSE, with_gradients
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

import rocm_dispatch as rd
from rocm_dispatch import _native
from rocm_dispatch.torch import _serve_sdpa, _takeover, install, uninstall


@contextlib.contextmanager
def intercepted(interceptor):
    token = _native.interceptor.set(interceptor)
    try:
        yield
    finally:
        _native.interceptor.reset(token)


@contextlib.contextmanager
def operations():
    """The names of those that the library completes."""
    names = []

    def record(call):
        call.launch()
        names.append(call.operation)

    with intercepted(record):
        yield names


class Installed(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        _takeover._reasons.clear()
        self.addCleanup(uninstall)
        self.qkv = [torch.randn(2, 4, 9, 8, requires_grad=True) for _ in range(3)]

    def compare(self, function, tolerance=CLOSE):
        """Runs it as stock and installed. Returns our operations, and the reasons for others."""
        wanted = function()
        with self.assertLogs("rocm_dispatch") as logs, operations() as names:
            install()
            install()
            got = function()
        uninstall()
        torch.testing.assert_close(got, wanted, **tolerance)
        self.assertIn("serves scaled_dot_product_attention", logs.output[0])
        return names, logs.output[1:]

    def train(self, function=sdpa, **options):
        return with_gradients(function(*self.qkv, **options), self.qkv)

    def test_a_function_that_was_imported_earlier_is_served_until_uninstall(self):
        served = self.compare(lambda: self.train(is_causal=True, scale=0.5))
        self.assertEqual(served, (["attention_forward", "attention_backward"], []))
        with operations() as names:
            self.train()
        self.assertEqual(names, [])

    def test_in_inference_mode_and_under_autocast(self):
        served = self.compare(torch.inference_mode()(lambda: sdpa(*self.qkv)))
        self.assertEqual(served, (["attention_forward"], []))
        served = self.compare(
            torch.autocast("cpu")(lambda: sdpa(*self.qkv)), {"atol": 0.02, "rtol": 0}
        )
        self.assertEqual(served, (["attention_forward"], []))

    def test_the_result_can_be_viewed_as_pytorchs_can(self):
        for q in (self.qkv[0], self.qkv[0].transpose(1, 2)):
            self.compare(lambda q=q: sdpa(q, q, q).stride())

    def test_under_multihead_attention_and_in_a_compiled_graph(self):
        layer, x = torch.nn.MultiheadAttention(16, 2), torch.randn(5, 3, 16)
        served = self.compare(lambda: layer(x, x, x, need_weights=False)[0])
        self.assertEqual(served, (["attention_forward"], []))

        def run_compiled():
            torch.compiler.reset()
            return self.train(torch.compile(lambda *x: sdpa(*x), backend=BACKEND, fullgraph=True))

        self.assertEqual(
            self.compare(run_compiled), (["attention_forward", "attention_backward"], [])
        )

    def test_what_is_not_served_goes_to_pytorch_and_says_why_once(self):
        q, wide = self.qkv[0], torch.randn(1, 1, 2, 600)
        bias = torch.randn(9, 9, requires_grad=True)

        def second_derivative():
            with sdpa_kernel(SDPBackend.MATH):
                (dq,) = torch.autograd.grad(sdpa(q, q, q).sum(), q, create_graph=True)
            return torch.autograd.grad(dq.square().sum(), q)

        def with_dropout():
            torch.manual_seed(0)
            return torch.autograd.grad(sdpa(q, q, q, bias, 0.5).sum(), bias)

        for cause, function in {
            "float64": lambda: sdpa(*(x.double() for x in self.qkv)),
            "head size": lambda: sdpa(wide, wide, wide),
            "another backend": second_derivative,
            "with dropout": with_dropout,
            "torch.func.grad": lambda: torch.func.grad(lambda x: sdpa(x, x, x).sum())(q),
        }.items():
            with self.subTest(cause):
                names, reasons = self.compare(lambda function=function: [function(), function()])
                self.assertEqual((names, len(reasons)), ([], 1))
                self.assertIn(cause, reasons[0])

    def test_an_exported_graph_does_not_need_the_package(self):
        class Attend(torch.nn.Module):
            def forward(self, q):
                return sdpa(q, q, q)

        def exported():
            graph = torch.export.export(Attend(), (self.qkv[0],)).run_decompositions()
            self.assertNotIn("rocm_dispatch.", graph.graph_module.code)

        self.compare(exported)

    def test_compiled_graphs_are_cached_apart(self):
        stock = torch.compiler.config.cache_key_tag
        with self.assertLogs("rocm_dispatch"):
            install()
        self.assertNotEqual(torch.compiler.config.cache_key_tag, stock)
        uninstall()
        self.assertEqual(torch.compiler.config.cache_key_tag, stock)

    def test_errors_stay_pytorchs(self):
        with self.assertLogs("rocm_dispatch"), self.assertRaises(RuntimeError) as caught:
            install()
            sdpa(self.qkv[0], self.qkv[1][..., :4], self.qkv[2])
        self.assertNotIsInstance(caught.exception, rd.Error)

    @mock.patch.object(_serve_sdpa, "_KEEPS_FUSED_KERNELS", ("cpu",))
    def test_the_rule_for_gpus_takes_only_what_pytorch_would_not_fuse(self):
        names, reasons = self.compare(lambda: sdpa(*self.qkv))
        self.assertEqual(names, [])
        self.assertIn("has a fused kernel", reasons[0])
        q, k, v = self.qkv
        self.assertEqual(self.compare(lambda: sdpa(q, k, v[..., :4])), (["attention_forward"], []))

    def test_a_layer_of_bitsandbytes_quantizes_and_trains(self):
        weight, x = torch.randn(48, 128), torch.randn(3, 5, 128, requires_grad=True)

        def run(**options):
            torch.manual_seed(0)
            layer = bnb.nn.Linear4bit(128, 48, compute_dtype=torch.float32, **options)
            layer.weight.data = weight.clone()
            layer = layer.to("cpu")
            return [layer.weight.view(torch.uint8), *with_gradients(layer(x), [x])]

        for options in (
            {"quant_type": "nf4", "compress_statistics": True},
            {"quant_type": "nf4", "compress_statistics": False, "quant_storage": torch.bfloat16},
        ):
            with self.subTest(options):
                self.assertEqual(
                    self.compare(lambda options=options: run(**options)),
                    (["quantize_4bit", "matmul_4bit", "dequantize_4bit"], []),
                )

    def test_what_the_library_refuses_goes_to_bitsandbytes(self):
        packed, state = bnb.functional.quantize_4bit(torch.randn(8, 64))
        arguments = packed, state.absmax, 64, "fp4", (8, 64), torch.float32
        refusal = mock.Mock(side_effect=rd.UnsupportedError("scripted"))
        refused = intercepted(refusal)(lambda: torch.ops.bitsandbytes.dequantize_4bit(*arguments))
        _, reasons = self.compare(refused)
        self.assertRegex(reasons[0], "bitsandbytes::dequantize_4bit .*: scripted")
