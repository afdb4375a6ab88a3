"""Compilers and tracers take the operators whole. ROCD_TEST_FULL=1 uses Inductor, which is slow."""

import os
import unittest
import warnings

import torch
from accuracy import DEVICE
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from rocm_dispatch.torch import Linear, Linear4bit, scaled_dot_product_attention

BACKEND = "inductor" if os.environ.get("ROCD_TEST_FULL") == "1" else "aot_eager"


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = Linear(16, 48), Linear4bit.from_linear(nn.Linear(16, 16))

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        mask = x[:, None, None, :, 0] > -1
        mixed = scaled_dot_product_attention(q, k, v, mask, dropout_p=0.25)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Compile(unittest.TestCase):
    @torch.no_grad()
    def test_tracers_and_transforms_see_calls_that_need_no_gradient(self):
        layer = Linear(4, 3, device=DEVICE)
        x, other = torch.randn(2, 5, 4, device=DEVICE)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of deprecation, and that vmap falls back to a loop.
            for seen in (make_fx(layer)(x), torch.jit.trace(layer, x), torch.vmap(layer)):
                torch.testing.assert_close(seen(other), layer(other))
        self.assertEqual(Block().to("meta")(torch.empty(3, 5, 16, device="meta")).shape, (3, 5, 16))

    def test_a_graph_keeps_nothing_of_its_example_masks_strides(self):
        class Attend(nn.Module):
            def forward(self, q, mask):
                return scaled_dot_product_attention(q, q, q, mask)

        for batch in ((2,), (2, 3)):
            q = torch.randn(*batch, 3, 5, 8, device=DEVICE)
            example = torch.ones(5, dtype=torch.bool, device=DEVICE).expand(*batch, 1, 5, 5)
            mask = torch.rand(example.shape, device=DEVICE) > 0.4
            mask[..., 0] = True
            wanted = nn.functional.scaled_dot_product_attention(q, q, q, mask)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of deprecation.
                for graph in (
                    torch.export.export(Attend(), (q, example)).module(),
                    torch.jit.trace(Attend(), (q, example)),
                    make_fx(Attend())(q, example),
                ):
                    torch.testing.assert_close(graph(q, mask), wanted)

    def test_one_graph_serves_any_length_forward_and_backward(self):
        block = Block().to(DEVICE)
        compiled = torch.compile(
            block,
            backend=BACKEND,
            fullgraph=True,
            dynamic=True,
            options={"fallback_random": True} if BACKEND == "inductor" else None,
        )

        def results(function, x):
            torch.manual_seed(0)
            out = function(x)
            return out, torch.autograd.grad(
                out.square().sum(), [x, block.qkv.weight, block.out.bias]
            )

        for length, stance in ((5, "default"), (9, "fail_on_recompile")):
            x = torch.randn(3, length, 16, device=DEVICE, requires_grad=True)
            with torch.compiler.set_stance(stance):
                torch.testing.assert_close(results(compiled, x), results(block, x))
