"""A host that never repeats a shape must not make the library grow."""

import unittest

from faults import machine


class Shapes(machine.TestCase):
    def check_bounded(self, provider):
        self.machine_with(provider)
        calls = 1_000_000 if machine.FULL else 20_000
        result = self.run_long(machine.program("shapes"), calls, provider)
        heap = [int(line) for line in result.stdout.split()]
        # Scratch may still grow with the sizes, but by less than a record for each call would take.
        self.assertLess(max(heap[5:]) - heap[4], 64 << 10, heap)

    def test_cpu(self):
        self.check_bounded("builtin-cpu")

    def test_rocblas(self):
        self.check_bounded("rocblas")


if __name__ == "__main__":
    unittest.main()
