"""Seeded random calls agree with PyTorch and bitsandbytes. ROCD_TEST_FULL=1 makes 4,200 of them."""

import functools
import math
import os
import random
import unittest

import bitsandbytes
import torch
import torch.nn.functional as F
from accuracy import DEVICE, share_of_bound, with_gradients, worst_share
from bitsandbytes import functional as bnb

import rocm_dispatch as rd
import rocm_dispatch.torch as rdt

CALLS = 600 if os.environ.get("ROCD_TEST_FULL") == "1" else 100
TYPES = [torch.float32, torch.float16, torch.bfloat16]


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        torch.manual_seed(seed)
        self.dtype = self.choice(TYPES)

    def maybe(self, chance=0.5):
        return self.random() < chance

    def size(self, most):
        """Small sizes are likelier, and so are those at the edges of tiles."""
        edges = [size for size in (1, 15, 16, 17, 32, 64, 65, 128) if size <= most]
        return self.choice(edges) if self.maybe(0.3) else int((most + 1) ** self.random())

    def broadcast(self, shape, chance=0.3):
        return [1 if self.maybe(chance) else size for size in shape]

    def tensor(self, shape, dtype=None, grad=False):
        """Normal values: dense, or sliced from permuted storage."""
        order = list(range(len(shape)))
        if self.maybe(0.4):
            self.shuffle(order)
        padding = self.choice([0, 0, 3])
        stored = torch.randn([shape[d] + padding * (d == order[-1]) for d in order])
        stored = stored.to(DEVICE, dtype or self.dtype)
        view = stored.permute([order.index(d) for d in range(len(shape))])
        return view[tuple(slice(size) for size in shape)].requires_grad_(grad)

    def format(self):
        return self.choice(["nf4", "fp4"]), self.choice([32, 64, 64, 64, 128, 256, 1024, 4096])


def minuends(q, k, v, mask, **options):
    """dq and dk are differences, which cancel where a row sees one key. This has their first halves
    as its gradients."""
    identity = torch.eye(k.shape[-2]).to(k).expand(*k.shape[:-1], -1)
    weights = F.scaled_dot_product_attention(q, k, identity, mask, **options).detach()
    k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    return (weights * (q @ k.mT) * (options["scale"] or q.shape[-1] ** -0.5)) @ v


def pytorch_attention(draw):
    batch = [draw.size(3) for _ in range(draw.choice([0, 1, 1, 1, 2, 3]))]
    heads_k, group = draw.size(3), draw.choice([1, 1, 2, 3])
    most = 150 if len(batch) < 2 else 20
    rows, keys, dim = draw.size(most), draw.size(most), draw.size(140)
    dim_v = draw.size(140) if draw.maybe(0.3) else dim
    q = draw.tensor([*batch, heads_k * group, rows, dim], grad=True)
    shared = draw.broadcast(batch, 0.1)
    k, v = (draw.tensor([*shared, heads_k, keys, size], grad=True) for size in (dim, dim_v))
    options = {"enable_gqa": group > 1, "scale": draw.uniform(0.01, 0.4) if draw.maybe() else None}
    mask, kind = None, draw.choice(["none", "causal", "causal", "bool", "float", "learned"])
    shape = draw.broadcast([*q.shape[:-1], keys])[draw.randrange(len(batch) + 2) :]
    if kind == "causal":
        options["is_causal"] = True
    elif kind == "bool":
        mask = draw.tensor(shape) > -0.5
    elif kind != "none":
        mask = draw.tensor(shape, grad=kind == "learned")
        with torch.no_grad():
            mask.masked_fill_(mask < -1, -math.inf)
    fixed = None if mask is None else mask.detach()
    halves = with_gradients(functools.partial(minuends, **options), [q, k, v, fixed], torch.float64)
    return worst_share(
        functools.partial(rdt.scaled_dot_product_attention, **options),
        functools.partial(F.scaled_dot_product_attention, **options),
        [q, k, v, mask],
        terms=dim + dim_v + max(keys, rows * group),
        cancelled=[0, halves[1].abs().max().item(), halves[2].abs().max().item(), 0, 0],
    )


def attend_plainly(q, k, v, causal, window_left, window_right, softcap, sinks):
    """One sequence, (H, S, D), in PyTorch's elementary operations."""
    k, v = (x.repeat_interleave(len(q) // len(k), 0) for x in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    rows, keys = scores.shape[1:]
    diagonal = torch.arange(rows)[:, None] + (keys - rows) * (causal == "bottom_right")
    ahead = (torch.arange(keys) - diagonal).to(DEVICE)
    right = 0 if causal else keys if window_right is None else window_right
    hidden = (ahead > right) | (ahead < -(rows + keys if window_left is None else window_left))
    logits = scores.masked_fill(hidden, -math.inf).to(torch.promote_types(q.dtype, torch.float32))
    if sinks is not None:
        logits = torch.cat([logits, sinks.to(logits)[:, None, None].expand(-1, rows, 1)], -1)
    return logits.softmax(-1).nan_to_num()[..., :keys].to(q.dtype) @ v, logits.logsumexp(-1)


def serving(draw):
    """Packed queries against a paged cache, or against packed keys."""
    heads_k, group, dim, page = draw.size(3), draw.size(4), draw.size(130), draw.size(32)
    rows = [draw.choice([0, 1, 1, draw.size(70)]) for _ in range(draw.size(4))]
    keys = [draw.size(200) - 1 for _ in rows]
    q = draw.tensor([1, heads_k * group, sum(rows), dim])
    slots = max(keys) // page + 1
    table = torch.randperm(len(rows) * slots).view(-1, slots).to(DEVICE, torch.int32)
    k, v = (draw.tensor([table.numel(), heads_k, page, dim]) for _ in "kv")
    ks, vs = (
        [x[pages].transpose(0, 1).flatten(1, 2)[:, :n] for pages, n in zip(table, keys)]
        for x in (k, v)
    )
    options = {
        "causal": draw.choice([False, "top_left", "bottom_right", "bottom_right"]),
        "window_left": draw.size(60) - 1 if draw.maybe(0.3) else None,
        "window_right": draw.size(60) - 1 if draw.maybe(0.2) else None,
        "softcap": draw.uniform(1, 30) if draw.maybe(0.3) else None,
        "sinks": draw.tensor([q.shape[1]], torch.float32) if draw.maybe(0.3) else None,
    }
    starts_q, starts_k = (table.new_tensor([0, *n]).cumsum(0).int() for n in (rows, keys))
    if draw.maybe():
        cache = {"seqlens_k": table.new_tensor(keys), "block_table": table}
    else:
        k, v = (torch.cat(pieces, 1)[None] for pieces in (ks, vs))
        cache = {"cu_seqlens_k": starts_k, "max_seqlen_q": max(rows), "max_seqlen_k": max(keys)}
    ours = rd.attention(q, k, v, cu_seqlens_q=starts_q, return_lse=True, **cache, **options)

    def reference(dtype):
        sequences = zip(q[0].split(rows, 1), ks, vs)
        results = [attend_plainly(*(x.to(dtype) for x in each), **options) for each in sequences]
        return [torch.cat(pieces, 1)[None] for pieces in zip(*results)]

    results = zip(ours, reference(draw.dtype), reference(torch.float64))
    return max(share_of_bound(*each, dim + max(keys)) for each in results)


def gemm(draw):
    dtype = draw.choice([*TYPES, torch.float64])
    batch = [draw.size(3) for _ in range(draw.choice([0, 0, 1, 2]))]
    m, n, k = draw.size(200), draw.size(200), draw.size(500)
    a = draw.tensor([*batch, m, k], dtype)
    b = draw.tensor([*draw.broadcast(batch)[draw.randint(0, len(batch)) :], k, n], dtype)
    c = draw.tensor(draw.broadcast([m, n]), dtype)
    alpha, beta = draw.choice([1, -0.5, 0.3]), draw.choice([0, 1, -1.7])
    return worst_share(
        functools.partial(rd.gemm, alpha=alpha, beta=beta),
        lambda a, b, c: alpha * (a @ b) + beta * c,
        [a, b, c],
        k,
    )


def linear(draw):
    n, k = draw.size(200), draw.size(300)
    x = draw.tensor([*(draw.size(9) for _ in range(draw.randrange(4))), k], grad=draw.maybe(0.8))
    bias = draw.tensor([n], grad=True) if draw.maybe() else None
    operands = [x, draw.tensor([n, k], grad=draw.maybe(0.8)), bias]
    return worst_share(rdt.linear, F.linear, operands, max(n, k, x.numel() // k))


def quantize(draw):
    """bitsandbytes' CPU code rounds its thresholds otherwise than its GPU code, which we follow."""
    format, blocksize = draw.format()
    x = draw.tensor([draw.size(90), draw.size(300)])
    ours = rd.quantize_4bit(x, format, blocksize)
    packed, state = bnb.quantize_4bit(x.contiguous(), blocksize=blocksize, quant_type=format)
    assert torch.equal(ours.absmax, state.absmax)
    levels, their_levels = (
        state.code[torch.stack([codes >> 4, codes & 15], 1).flatten()[: x.numel()].long()]
        for codes in (ours.packed, packed.flatten())
    )
    scaled = x.flatten() / state.absmax.repeat_interleave(blocksize)[: x.numel()]
    from_threshold = (scaled - (levels + their_levels) / 2)[levels != their_levels].abs()
    return max(from_threshold.tolist(), default=0) / 1e-6


def dequantize(draw):
    format, blocksize = draw.format()
    # As one column, it takes the same path through bitsandbytes on every CPU.
    x = draw.tensor([draw.size(40000), 1]).contiguous()
    packed, state = bnb.quantize_4bit(
        x, blocksize=blocksize, quant_type=format, compress_statistics=draw.maybe()
    )
    weights = rd.Quantized(packed, state.absmax, tuple(x.shape), format, blocksize, x.dtype)
    if state.nested:
        weights.nested_absmax, weights.nested_map = state.state2.absmax, state.state2.code
        weights.nested_offset = state.offset.item()
    theirs = bnb.dequantize_4bit(packed, state).view(x.shape)
    torch.testing.assert_close(rd.dequantize_4bit(weights), theirs, rtol=0, atol=0)
    return 0


def linear_4bit(draw):
    n, k = draw.size(150), 64 * draw.size(8)
    theirs = bitsandbytes.nn.Linear4bit(
        k, n, draw.maybe(), draw.dtype, draw.maybe(), draw.choice(["nf4", "fp4"])
    ).to(draw.dtype)
    theirs = theirs.to(DEVICE)
    format = theirs.weight.quant_type
    ours = rdt.Linear4bit(
        k, n, theirs.bias is not None, format=format, device=DEVICE, dtype=draw.dtype
    )
    ours.load_state_dict(theirs.state_dict())
    state = theirs.weight.quant_state
    weight = (
        bnb.dequantize_4bit(
            theirs.weight.data,
            bnb.QuantState.from_dict(state.as_dict() | {"dtype": "float32"}, DEVICE),
        )
        .view(n, k)
        .double()
    )

    def reference(x):
        if x.dtype != torch.float64:
            return theirs(x)
        return F.linear(x, weight, None if theirs.bias is None else theirs.bias.double())

    x = draw.tensor([*(draw.size(9) for _ in range(draw.randint(1, 2))), k], grad=True)
    return worst_share(ours, reference, [x], max(n, k))


class Agreement(unittest.TestCase):
    # bitsandbytes would otherwise compile its CPU code anew for each shape.
    @torch.compiler.set_stance("force_eager")
    def test_random_calls(self):
        for trial in (pytorch_attention, serving, gemm, linear, quantize, dequantize, linear_4bit):
            shares = []
            for seed in range(CALLS):
                with self.subTest(trial.__name__, seed=seed):
                    shares.append(trial(Draw(seed)))
                    self.assertLessEqual(shares[-1], 1)
            print(f"{trial.__name__}: {len(shares)} calls, at most {max(shares):.2f} of the bound")
