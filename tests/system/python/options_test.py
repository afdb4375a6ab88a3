"""rocm_dispatch.torch.attention: each option and its gradients, eager and compiled."""

import itertools
import random
import unittest

import torch
from accuracy import DEVICE
from compile_test import BACKEND
from plain_attention import plain_attention

import rocm_dispatch as rd
from rocm_dispatch.torch import attention

CLOSE = {"atol": 2e-5, "rtol": 1e-4}


def leaf(*shape):
    return torch.randn(shape, device=DEVICE, requires_grad=True)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


def with_gradients(out, leaves):
    dout = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [out.float(), *torch.autograd.grad(out, leaves, dout)]


def every_option():
    return {
        "scale": 0.4,
        "causal": "bottom_right",
        "window_left": 5,
        "window_right": 2,
        "bias": leaf(4, 7, 11),
        "mask": torch.rand(2, 1, 7, 11, device=DEVICE) > 0.3,
        "alibi_slopes": torch.rand(2, 4, device=DEVICE),
        "sinks": leaf(4),
        "softcap": 1.5,
        "align": "bottom_right",
    }


class Options(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.qkv = leaf(2, 4, 7, 8), leaf(2, 2, 11, 8), leaf(2, 2, 11, 6)

    def check(self, function, options):
        leaves = [*self.qkv, *(options[name] for name in ("bias", "sinks") if name in options)]
        torch.testing.assert_close(
            with_gradients(function(*self.qkv, **options), leaves),
            with_gradients(plain_attention(*self.qkv, **options), leaves),
            **CLOSE,
        )

    def test_random_combinations_agree_with_float64(self):
        draws = random.Random(0)
        for _ in range(60):
            options = {name: x for name, x in every_option().items() if draws.random() < 0.5}
            with self.subTest(list(options)):
                self.check(attention, options)

    def test_all_of_them_compile_whole(self):
        self.check(torch.compile(attention, backend=BACKEND, fullgraph=True), every_option())

    def test_packed_sequences_are_separate_calls_and_padding_is_zero(self):
        q, k, v = leaf(1, 2, 12, 8), leaf(1, 2, 12, 8), leaf(1, 2, 12, 8)
        bounds = 0, 3, 3, 10
        packing = dict.fromkeys(("cu_seqlens_q", "cu_seqlens_k"), integers(*bounds))
        parts = [
            plain_attention(*(x[:, :, start:end] for x in (q, k, v)), causal="top_left")
            for start, end in itertools.pairwise(bounds)
        ]
        wanted = with_gradients(torch.cat([*parts, 0 * q[:, :, 10:]], 2), (q, k, v))
        for function in (attention, torch.compile(attention, backend=BACKEND, fullgraph=True)):
            out = function(q, k, v, causal=True, max_seqlen_q=7, max_seqlen_k=7, **packing)
            torch.testing.assert_close(with_gradients(out, (q, k, v)), wanted, **CLOSE)

    @torch.no_grad()
    def test_a_paged_fp8_cache_compiles_whole(self):
        q = leaf(1, 2, 1, 8)
        k, v = (leaf(3, 1, 4, 8).to(torch.float8_e4m3fn) for _ in range(2))
        out = torch.compile(attention, backend=BACKEND, fullgraph=True)(
            q, k, v, seqlens_k=integers(6), block_table=integers([2, 0]), k_scale=0.5, v_scale=3.0
        )
        k, v = (torch.cat((x.float()[2:], x.float()[:1, :, :2]), 2) for x in (k, v))
        torch.testing.assert_close(out, plain_attention(q, k * 0.5, v * 3).float(), **CLOSE)

    def test_a_gradient_that_cannot_be_given_is_refused(self):
        q, bounds = leaf(1, 1, 4, 8), integers(0, 4)
        for cause, options in (
            ("alibi_slopes", {"alibi_slopes": leaf(1)}),
            ("dropout", {"bias": leaf(4, 4), "dropout": 0.5}),
            ("packed", {"bias": leaf(4, 4), "cu_seqlens_q": bounds, "cu_seqlens_k": bounds}),
        ):
            with self.subTest(cause), self.assertRaisesRegex(rd.UnsupportedError, cause):
                attention(q, q, q, **options)

    def test_bad_input_is_named(self):
        with self.assertRaisesRegex(rd.InvalidArgumentError, "ambiguous"):
            attention(*self.qkv, causal=True)
        with self.assertRaisesRegex(rd.InvalidArgumentError, r"ranks \(3, 4, 4\)"):
            attention(self.qkv[0][0], *self.qkv[1:])
