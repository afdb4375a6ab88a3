"""A base for tests that ask the command line about one vendor's files."""

from __future__ import annotations

import json
import math
import struct
from pathlib import Path

from framework import harness
from libraries.blas.vendors import Vendors

CASES = Path(__file__).resolve().parents[2] / "data/cases"
ELEMENT_BYTES = {"U8": 1, "F16": 2, "BF16": 2, "F32": 4, "F64": 8}


class VendorTest(harness.TestCase):
    def setUp(self):
        super().setUp()
        # Each decline must come from inspection, or the stand-in ends the process.
        self.env["ROCM_DISPATCH_PROBE"] = "off"

    def zeros_case(self, op, tensors, **metadata):
        """Writes a case whose tensors, given as name=(type, shape), are all zero."""
        header = {"__metadata__": {"op": op} | {key: str(v) for key, v in metadata.items()}}
        end = 0
        for name, (dtype, shape) in tensors.items():
            start, end = end, end + math.prod(shape) * ELEMENT_BYTES[dtype]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
        text = json.dumps(header).encode()
        path = self.tmp / "case.safetensors"
        path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(end))
        return path

    def ask(self, command, case, device, flags, **options):
        path = CASES / f"{case}.safetensors" if isinstance(case, str) else case
        return self.cli(command, path, "--device", device, "--json", *flags, **options)

    def explain(self, case, device="gpu:0", *flags, env=None):
        return self.ask("explain", case, device, flags, env=env, status=None).json

    def verdicts(self, provider, case, device="gpu:0", env=None):
        candidates = self.explain(case, device, env=env)["candidates"]
        return [entry for entry in candidates if entry["provider"] == provider]

    def assert_declined(self, provider, case, code, *words, device="gpu:0", env=None):
        (verdict,) = self.verdicts(provider, case, device, env)
        self.assertFalse(verdict["accepted"], verdict)
        self.assertEqual(verdict["reason"]["code"], code, verdict)
        for word in words:
            self.assertIn(word, verdict["reason"]["message"] + verdict["reason"]["fix"])

    def assert_served(self, provider, case, *flags, device="gpu:0", env=None):
        """The exit status also says that any expected values were met."""
        result = self.ask("run", case, device, flags, env=env)
        self.assertEqual(result.json["provider"], provider, result.stderr)
        return result


class GemmTest(VendorTest):
    def vendors(self, *gpus, hip=6):
        """`hip` is a major, or a version such as "7.14.0"."""
        gpus = gpus or ("gfx942",)
        return Vendors(self.machine(*gpus, hip=hip), gpus, int(str(hip).partition(".")[0]))

    def assert_accepted(self, provider, case, env=None):
        (verdict,) = self.verdicts(provider, case, env=env)
        self.assertTrue(verdict["accepted"], verdict)

    def product(self, dtype, m, n, k=2, c=None, batch=(), **scalars):
        tensors = {"a": (dtype, [*batch, m, k]), "b": (dtype, [*batch, k, n])}
        return self.zeros_case("gemm", tensors | ({"c": (dtype, c)} if c else {}), **scalars)

    def order(self, case, *flags, env=None):
        candidates = self.explain(case, "gpu:0", *flags, env=env)["candidates"]
        return [entry["provider"] for entry in candidates if entry["accepted"]]
