"""The C and C++ examples give right answers, on the CPU and on a stand-in GPU."""

import math
import os
import re
import unittest
from pathlib import Path

from framework import harness

BIN = harness.build_dir() / "tests/bin"
CHECKPOINT = Path(__file__).resolve().parents[2] / "data/linear4bit_checkpoint.safetensors"
QUERIES = [(1, 0), (0, 1), (1, 1), (-1, 2)]
KEYS = [(1, 0), (0, 1), (1, -1), (2, 1)]
VALUES = [(1, 2), (3, 4), (5, 6), (7, 8)]


def causal_attention():
    for row, (q0, q1) in enumerate(QUERIES):
        weights = [math.exp((q0 * k0 + q1 * k1) / math.sqrt(2)) for k0, k1 in KEYS[: row + 1]]
        for column in range(2):
            yield sum(w * value[column] for w, value in zip(weights, VALUES)) / sum(weights)


class Examples(harness.TestCase):
    def providers(self):
        yield "builtin-cpu"
        if arch := os.environ.get("ROCD_TEST_STANDIN_GPU"):
            self.machine(arch, hip=7)
            yield "builtin-gpu"

    def test_attention_in_c(self):
        for provider in self.providers():
            *numbers, _, served = self.run_program([BIN / "example_attention"]).stdout.split()
            self.assertEqual((len(numbers), served), (8, provider))
            for number, wanted in zip(numbers, causal_attention()):
                self.assertAlmostEqual(float(number), wanted, delta=1e-4)

    def test_the_layer_from_a_checkpoint(self):
        for provider in self.providers():
            printed = self.run_program([BIN / "example_linear4bit", CHECKPOINT, "proj"]).stdout
            report = re.fullmatch(rf"288 outputs by {provider}; .* is (\S+)\n", printed)
            self.assertLess(float(report[1]), 1e-5)

    def test_a_bad_checkpoint_is_named(self):
        cut = self.tmp / "cut.safetensors"
        cut.write_bytes(CHECKPOINT.read_bytes()[:5000])
        for path, layer, message in (
            (CHECKPOINT, "other", "has no tensor other.weight"),
            (cut, "proj", "lies outside the file"),
            (__file__, "proj", "is not a safetensors file"),
            (self.tmp / "absent", "proj", "cannot open"),
        ):
            result = self.run_program([BIN / "example_linear4bit", path, layer], status=1)
            self.assertIn(message, result.stderr)


if __name__ == "__main__":
    unittest.main()
