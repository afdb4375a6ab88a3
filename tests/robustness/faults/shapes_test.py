"""A host that never repeats a shape must not make the library grow."""

import unittest

from robustness.faults import machine


class Shapes(machine.TestCase):
    def check_bounded(self, provider, *how, few=20_000):
        self.machine_with(provider)
        calls = 1_000_000 if machine.FULL else few
        result = self.run_long(machine.program("shapes"), calls, provider, *how)
        heap = [int(line) for line in result.stdout.split()]
        # Scratch may still grow with the sizes, but by less than a record for each call would take.
        self.assertLess(max(heap[5:]) - max(heap[:5]), 64 << 10, heap)

    def test_cpu(self):
        self.check_bounded("builtin-cpu")

    def test_rocblas(self):
        self.check_bounded("rocblas")

    def test_rocblas_with_each_shape_prepared(self):
        self.check_bounded("rocblas", "prepare", few=20_480)

    def test_builtin_gpu(self):
        self.check_bounded("builtin-gpu", few=2_000)


if __name__ == "__main__":
    unittest.main()
