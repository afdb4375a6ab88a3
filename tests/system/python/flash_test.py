"""The flash_attn_* functions: their layouts, their alignment, and the cache's upkeep."""

import itertools
import unittest

import torch
from accuracy import DEVICE
from compile_test import BACKEND
from options_test import CLOSE, integers, leaf, with_gradients
from plain_attention import plain_attention

import rocm_dispatch as rd
from rocm_dispatch.torch import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache


def plain(q, k, v, **options):
    operands = (x.transpose(1, 2) for x in (q, k, v))
    return plain_attention(*operands, align="bottom_right", **options).transpose(1, 2).float()


def compiled(function):
    return torch.compile(function, backend=BACKEND, fullgraph=True)


class Training(unittest.TestCase):
    def test_windows_and_alibi_align_to_the_bottom_right(self):
        qkv = leaf(2, 5, 4, 8), leaf(2, 9, 2, 8), leaf(2, 9, 2, 8)
        slopes = torch.rand(4, device=DEVICE)
        wanted = plain(
            *qkv, scale=0.3, window_left=3, window_right=1, softcap=2, alibi_slopes=slopes
        )
        wanted = with_gradients(wanted, qkv)
        for function in (flash_attn_func, compiled(flash_attn_func)):
            out = function(*qkv, 0.0, 0.3, False, (3, 1), 2.0, slopes)
            self.assertTrue(out.is_contiguous())
            torch.testing.assert_close(with_gradients(out, qkv), wanted, **CLOSE)

    def test_a_row_without_keys_is_zero_with_an_lse_of_plus_infinity(self):
        q, k = leaf(1, 3, 2, 8), leaf(1, 1, 2, 8)
        out, lse, _ = flash_attn_func(q, k, k, causal=True, return_attn_probs=True)
        self.assertEqual(lse.isposinf().tolist(), [[[True, True, False]] * 2])
        torch.testing.assert_close(out, torch.cat((0 * k, 0 * k, k), 1))
        with self.assertRaisesRegex(rd.UnsupportedError, "return_attn_probs with dropout"):
            flash_attn_func(q, k, k, 0.5, return_attn_probs=True)

    def test_packed_sequences(self):
        qkv = q, k, v = leaf(7, 4, 8), leaf(12, 2, 8), leaf(12, 2, 8)
        of_q, of_k = (0, 2, 7), (0, 8, 12)
        parts = [
            plain(q[None, a:b], k[None, c:d], v[None, c:d], causal=True)[0]
            for (a, b), (c, d) in zip(itertools.pairwise(of_q), itertools.pairwise(of_k))
        ]
        wanted = with_gradients(torch.cat(parts), qkv)
        for function in (flash_attn_varlen_func, compiled(flash_attn_varlen_func)):
            out = function(*qkv, integers(*of_q), integers(*of_k), 5, 8, causal=True)
            torch.testing.assert_close(with_gradients(out, qkv), wanted, **CLOSE)
        with torch.no_grad():
            pages = (x.view(3, 4, 2, 8) for x in (k, v))
            bounds, table = (integers(*of_q), integers(*of_k)), integers([0, 1], [2, 0])
            out = flash_attn_varlen_func(q, *pages, *bounds, 5, 8, causal=True, block_table=table)
        torch.testing.assert_close(out, wanted[0], **CLOSE)


def turned(x, angles, interleaved):
    """The first four columns, as two complex numbers."""
    order = [0, 1, 2, 3] if interleaved else [0, 2, 1, 3]
    pairs = torch.view_as_complex(x[..., order].unflatten(-1, (2, 2)).contiguous())
    columns = torch.view_as_real(pairs * (1j * angles[:, None]).exp()).flatten(-2)
    return torch.cat((columns[..., order], x[..., 4:]), -1)


class Cache(unittest.TestCase):
    def setUp(self):
        self.enterContext(torch.no_grad())
        self.q, self.k, self.v = leaf(2, 3, 4, 8), leaf(2, 3, 2, 8), leaf(2, 3, 2, 8)

    def check(self, slots, caches, function=flash_attn_with_kvcache, pads=(0, 0), **options):
        """`slots` has each sequence's rows in the flattened cache."""
        lengths, angles = (5, 2), leaf(8, 2)
        interleaved = options.get("rotary_interleaved", True)
        keys, values = (x.flatten(0, 1).clone() for x in caches)
        wanted = []
        for i, (rows, length, pad) in enumerate(zip(slots, lengths, pads)):
            new = angles[length : length + 3]
            keys[rows[length : length + 3]] = turned(self.k[i], new, interleaved)
            values[rows[length : length + 3]] = self.v[i]
            q = turned(self.q[i], new if options.get("causal") else new[:1], interleaved)
            seen = (x[None, rows[pad : length + 3]] for x in (keys, values))
            wanted.append(plain(q[None], *seen, causal=options.get("causal")))
        rotary = angles.cos(), angles.sin()
        out = function(self.q, *caches, self.k, self.v, *rotary, integers(*lengths), **options)
        torch.testing.assert_close(out, torch.cat(wanted), **CLOSE)
        torch.testing.assert_close([x.flatten(0, 1) for x in caches], [keys, values])

    def test_a_dense_cache_is_appended_to(self):
        slots = list(range(8)), list(range(8, 16))
        self.check(slots, leaf(2, 3, 8, 2, 8), causal=True)
        self.check(slots, leaf(2, 2, 8, 2, 8), rotary_interleaved=False)

    def test_sequences_are_found_by_index_after_their_padding(self):
        slots = list(range(16, 24)), list(range(8))
        options = {"cache_batch_idx": integers(2, 0), "cache_leftpad": integers(3, 1)}
        self.check(slots, leaf(2, 3, 8, 2, 8), pads=(3, 1), causal=True, **options)

    def test_pages_eager_and_compiled(self):
        slots = [12, 13, 14, 15, 0, 1, 2, 3], list(range(4, 12))
        for function in (flash_attn_with_kvcache, compiled(flash_attn_with_kvcache)):
            caches = leaf(4, 4, 2, 8).detach(), leaf(4, 4, 2, 8).detach()
            self.check(slots, caches, function, causal=True, block_table=integers([3, 0], [1, 2]))

    def test_lengths_may_be_one_number_or_absent(self):
        for length in (None, 2):
            out = flash_attn_with_kvcache(self.q, self.k, self.v, cache_seqlens=length)
            wanted = plain(self.q, self.k[:, :length], self.v[:, :length])
            torch.testing.assert_close(out, wanted, **CLOSE)

    def test_a_full_cache_is_left_as_it_was(self):
        q, k, cache = self.q.cpu(), self.k.cpu(), torch.zeros(2, 4, 2, 8)
        with self.assertRaisesRegex(rd.InvalidArgumentError, "needs 5 keys, but .* holds 4"):
            flash_attn_with_kvcache(q, cache, cache, k, k, cache_seqlens=2)
        self.assertFalse(cache.any())

    def test_half_of_a_request_is_refused(self):
        for cause, options in (
            ("give k, v and cache_seqlens", {"k": self.k, "v": self.v}),
            ("give k, v and cache_seqlens", {"k": self.k, "cache_seqlens": 0}),
            ("rotary", {"rotary_cos": self.k, "rotary_sin": self.k}),
            ("not both", {"cache_batch_idx": integers(0), "block_table": integers([0])}),
        ):
            with self.subTest(cause), self.assertRaisesRegex(rd.InvalidArgumentError, cause):
                flash_attn_with_kvcache(self.q, self.k, self.v, **options)
