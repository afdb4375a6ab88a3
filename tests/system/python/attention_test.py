"""scaled_dot_product_attention: what the random calls of agreement_test.py leave out."""

import inspect
import math
import unittest
import warnings
from functools import partial

import torch
import torch.nn.functional as F
from accuracy import DEVICE, with_gradients, worst_share
from torch.autograd import forward_ad
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.utils.checkpoint import checkpoint

import rocm_dispatch as rd
from rocm_dispatch.torch import scaled_dot_product_attention as attend


def tensors(*shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=True) for shape in shapes]


def qkv():
    return tensors((2, 4, 9, 8), (2, 4, 11, 8), (2, 4, 11, 8))


class Semantics(unittest.TestCase):
    def check(self, operands, **options):
        functions = (partial(f, **options) for f in (attend, F.scaled_dot_product_attention))
        self.assertLessEqual(worst_share(*functions, operands, terms=20), 1)

    def test_the_signature_is_pytorchs(self):
        schema = torch.ops.aten.scaled_dot_product_attention.default._schema
        ours = [
            (p.name, None if p.default is p.empty else p.default, p.kind == p.KEYWORD_ONLY)
            for p in inspect.signature(attend).parameters.values()
        ]
        self.assertEqual(ours, [(a.name, a.default_value, a.kwarg_only) for a in schema.arguments])

    def test_ranks_and_heads_broadcast(self):
        for shapes in (
            [(5, 8), (6, 8), (6, 4)],
            [(3, 5, 8), (6, 8), (6, 4)],
            [(5, 8), (2, 3, 6, 8), (3, 6, 4)],
            [(2, 1, 5, 8), (1, 3, 6, 8), (2, 1, 6, 4)],
            [(2, 1, 3, 5, 8), (4, 1, 6, 8), (6, 4)],
        ):
            with self.subTest(shapes):
                self.check(tensors(*shapes))
        self.check(tensors((2, 6, 5, 8), (2, 2, 6, 8), (2, 3, 6, 4)), enable_gqa=True)

    def test_empty_operands(self):
        for batch, rows, keys in ((0, 5, 6), (2, 0, 6), (2, 5, 0)):
            self.check(tensors((batch, 2, rows, 8), *[(batch, 2, keys, 8)] * 2))

    def test_masks_that_are_expanded_or_hide_whole_rows(self):
        mask = torch.rand(2, 1, 9, 11, device=DEVICE) > 0.5
        mask[0, 0, 3] = False
        self.check([*qkv(), mask.expand(2, 4, 9, 11)])
        learned = torch.randn(mask.shape, device=DEVICE).masked_fill(~mask, -math.inf)
        self.check([*qkv(), learned.requires_grad_()])

    def test_a_learned_mask_combines_with_is_causal(self):
        def theirs(q, k, v, mask):
            hidden = torch.ones_like(mask, dtype=torch.bool).triu(1)
            return F.scaled_dot_product_attention(q, k, v, mask.masked_fill(hidden, -math.inf))

        operands = [*qkv(), *tensors((9, 11))]
        self.assertLessEqual(worst_share(partial(attend, is_causal=True), theirs, operands, 20), 1)

    def test_causal_bias(self):
        for bias in (causal_lower_right, causal_upper_left):
            self.check(qkv(), attn_mask=bias(9, 11))

    def test_the_result_keeps_the_layout_of_the_query(self):
        q, k, v = (x.transpose(1, 2) for x in tensors(*[(2, 9, 4, 8)] * 3))
        self.assertTrue(attend(q, k, v).transpose(1, 2).is_contiguous())
        self.assertTrue(attend(*qkv()).is_contiguous())

    def test_the_gradient_of_a_sum_whose_strides_are_zero(self):
        operands = qkv()
        ours, theirs = (
            torch.autograd.grad(function(*operands).sum(), operands)
            for function in (attend, F.scaled_dot_product_attention)
        )
        torch.testing.assert_close(ours, theirs)

    def test_autocast(self):
        operands = [*qkv(), torch.randn(9, 11, device=DEVICE)]
        with torch.autocast(DEVICE, torch.bfloat16):
            out, *gradients = with_gradients(attend, operands)
        wanted = with_gradients(attend, operands, torch.bfloat16)
        self.assertEqual([x.dtype for x in gradients], [torch.float32] * 3)
        torch.testing.assert_close(
            [out, *(x.bfloat16() for x in gradients)], wanted, rtol=0, atol=0
        )

    def test_inference_mode(self):
        with torch.inference_mode():
            q, k, v = qkv()
            torch.testing.assert_close(attend(q, k, v), F.scaled_dot_product_attention(q, k, v))

    def test_bad_calls_name_the_cause(self):
        q, k, v = qkv()
        nested = torch.nested.nested_tensor([q[0], q[1, :2]], layout=torch.jagged)
        for arguments, options, message in (
            ((q, k[:, :2], v[:, :2]), {}, "4, 2 and 2 heads; did you mean enable_gqa"),
            ((q, k[:, :3], v[:, :3]), {"enable_gqa": True}, "must divide"),
            ((q[0, 0, 0], k, v), {}, "ranks"),
            ((q, k[..., :4], v), {}, "k has head size 4, but q has 8"),
            ((q, k.half(), v), {}, "k has type f16"),
            ((q.double(), k.double(), v.double()), {}, "f64"),
            ((q, k, v, q.new_zeros(9, 12)), {}, "does not broadcast"),
            ((q, k, v, q.new_zeros(9, 11).int()), {}, "bias has type i32"),
            ((q, k, v), {"dropout_p": -0.1}, "dropout_p"),
            ((q, k.to("meta"), v), {}, "operands on .* and meta"),
            ((nested, k, v), {}, "nested"),
        ):
            with self.assertRaisesRegex(rd.Error, message):
                attend(*arguments, **options)

    def test_derivatives_that_it_lacks_raise(self):
        q, k, v = qkv()
        (dq,) = torch.autograd.grad(attend(q, k, v).sum(), q, create_graph=True)
        with self.assertRaisesRegex(rd.UnsupportedError, "second derivative"):
            (dq.square().sum() + q.sum()).backward()
        with self.assertRaisesRegex(rd.UnsupportedError, "with dropout"):
            attend(q, k, v, *tensors((9, 11)), dropout_p=0.5)
        with forward_ad.dual_level(), self.assertRaisesRegex(rd.UnsupportedError, "forward-mode"):
            attend(forward_ad.make_dual(q.detach(), q.detach()), k.detach(), v.detach())


class Dropout(unittest.TestCase):
    def test_the_keep_rate_is_its_probability_and_the_rest_is_scaled_up(self):
        keys = 128
        q = torch.zeros(4, 8, 256, keys, device=DEVICE)
        identity = torch.eye(keys, device=DEVICE)
        torch.manual_seed(0)
        for p in (0.01, 0.1, 0.5, 0.9):
            weights = attend(q, identity, identity, dropout_p=p)
            kept = weights != 0
            rate = kept.double().mean().item()
            self.assertAlmostEqual(rate, 1 - p, delta=4 * math.sqrt(p * (1 - p) / kept.numel()))
            self.assertLess((weights[kept] * keys * (1 - p) - 1).abs().max(), 1e-5)
            self.assertEqual(len(kept.flatten(2).flatten(0, 1).unique(dim=0)), 4 * 8)
            print(f"dropout {p}: kept {rate:.4f} of {kept.numel()}")

    def test_gradients_agree_with_finite_differences(self):
        def seeded(*operands):
            torch.manual_seed(7)
            return attend(*operands, dropout_p=0.3, is_causal=True, enable_gqa=True)

        operands = tensors((2, 2, 5, 4), (2, 1, 6, 4), (2, 1, 6, 3))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Input #.* is not a double precision")
            torch.autograd.gradcheck(seeded, operands, eps=1e-2, atol=1e-4, rtol=0)

    def test_the_seed_comes_from_pytorchs_generator(self):
        first, second = ([attend(*x, dropout_p=0.5) for _ in "12"] for x in (qkv() for _ in "12"))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        self.assertFalse(torch.equal(*first))

    def test_checkpointing_draws_the_same_mask_again(self):
        dropping = partial(attend, dropout_p=0.5)
        for reentrant in (False, True):
            direct = qkv()
            dropping(*direct).square().sum().backward()
            again = qkv()
            checkpoint(dropping, *again, use_reentrant=reentrant).square().sum().backward()
            for a, b in zip(direct, again):
                torch.testing.assert_close(a.grad, b.grad)

    def test_dropping_everything(self):
        results = with_gradients(partial(attend, dropout_p=1.0), qkv())
        self.assertEqual([x.count_nonzero() for x in results], [0] * 4)

    def test_backward_refuses_a_mask_that_is_not_forwards(self):
        q, k, v = (x.detach() for x in qkv())
        dropout = rd.Dropout(0.5, seed=1)
        out, lse = rd.attention(q, k, v, dropout=dropout, return_lse=True)
        rd.attention_backward(out, q, k, v, out, lse, dropout=dropout)
        for mask_id, error in (
            (0, rd.InvalidArgumentError),
            (dropout.mask_id ^ 1, rd.UnsupportedError),
        ):
            with self.assertRaisesRegex(error, "mask"):
                rd.attention_backward(
                    out, q, k, v, out, lse, dropout=rd.Dropout(0.5, 1, 0, mask_id)
                )
