"""What a call from Python costs beyond its arithmetic, beside PyTorch's own in the same run.

PYTHONPATH=python python bench/python_calls.py
"""

import statistics
import timeit
from collections.abc import Callable

import numpy
import torch
from torch.nn import functional

import rocm_dispatch as rd
import rocm_dispatch.torch as rdt

ROUNDS = 31


def compare(
    name: str, ours: Callable[[], object], theirs: Callable[[], object], calls: int
) -> None:
    rounds = [[timeit.timeit(each, number=calls) for each in (ours, theirs)] for _ in range(ROUNDS)]
    our_time, their_time = (statistics.median(times) / calls * 1e6 for times in zip(*rounds))
    print(f"{name:48}{our_time:9.1f} us{their_time:9.1f} us")


def main() -> None:
    print(f"{'':48}{'ours':>12}{'theirs':>12}")
    array, a, q = numpy.ones((2, 2), numpy.float32), torch.ones(2, 2), torch.ones(1, 1, 2, 8)
    attention = functional.scaled_dot_product_attention
    compare("gemm, NumPy", lambda: rd.gemm(array, array), lambda: array @ array, 200)
    compare("gemm, PyTorch", lambda: rd.gemm(a, a), lambda: a @ a, 200)
    compare("attention, PyTorch", lambda: rd.attention(q, q, q), lambda: attention(q, q, q), 200)
    compare("torch.linear", lambda: rdt.linear(a, a), lambda: functional.linear(a, a), 200)
    compare(
        "torch.scaled_dot_product_attention",
        lambda: rdt.scaled_dot_product_attention(q, q, q),
        lambda: attention(q, q, q),
        200,
    )
    # PyTorch's threads spin after the GELU, which slows any other pool's.
    x, weight = torch.randn(128, 768), torch.randn(768, 768)
    compare(
        "GELU by PyTorch, then linear, 128 x 768 x 768",
        lambda: rdt.linear(functional.gelu(x), weight),
        lambda: functional.linear(functional.gelu(x), weight),
        10,
    )


if __name__ == "__main__":
    main()
