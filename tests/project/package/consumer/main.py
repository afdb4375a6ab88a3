"""What main.c does, through the Python package."""

import numpy as np

import rocm_dispatch as rocd


def expect(operation, out, wanted):
    print(operation, "by", rocd.last_provider())
    np.testing.assert_allclose(out.ravel(), wanted, atol=1e-4)


a = np.array([[[[1, 2], [3, 4]]]], np.float32)
expect("attention", rocd.attention(np.zeros_like(a), a, a, causal=True), [1, 2, 2, 3])
expect("gemm", rocd.gemm(a, a), [7, 10, 15, 22])
row = np.where(np.arange(64) % 3, 2, -2).astype(np.float32)[None]
expect("nf4", rocd.matmul_4bit(row, rocd.quantize_4bit(row)), [4 * 64])
