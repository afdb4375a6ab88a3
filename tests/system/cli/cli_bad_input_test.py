"""A malformed case gets exit status 2, a message with the thing and both values, and no output."""

import math
import os
import random
import unittest

from case_files import TINY_GEMM, Tensor, frame, inputs_of
from framework import harness


def integers(*values, shape=None):
    return Tensor.of("I32", shape or [len(values)], list(values))


def zeros(*shape):
    return Tensor("F32", list(shape), bytes(4 * math.prod(shape)))


def entry(**changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **changes}


class BadInputTest(harness.TestCase):
    def assert_rejected(self, rows, base=None):
        """Each row is a file's bytes, or changes to `base`, and then what the message must hold."""
        case, out = self.tmp / "case", self.tmp / "out"
        for contents, *fragments in rows:
            with self.subTest(fragments=fragments):
                out.unlink(missing_ok=True)
                case.write_bytes(base.changed(**contents).encode() if base else contents)
                result = self.cli("run", case, "-o", out, status=2)
                for fragment in fragments:
                    self.assertIn(fragment, result.stderr)
                self.assertEqual(result.stdout, "")
                self.assertFalse(out.exists())

    def test_framing(self):
        self.assert_rejected(
            [
                (b"", "0 bytes", "8"),
                (b"\xff" * 12, str(2**64 - 1), "4 follow"),
                (b"version https://git-lfs.github.com/spec/v1\n", "not a safetensors file"),
                (frame(b"{}" + b" " * 2**20), "1048578", "1048576"),
                (frame(b'{"a": '), "not valid JSON"),
                (frame(b'{"\xff": 1}'), "not valid JSON", "\\xff"),
                (frame(b"[" * 100000), "nested", "32"),
                (frame([1]), "'[1]'", "object"),
                (frame(b'{"a": 1, "a": 2}'), "'a' twice"),
                (frame({"__metadata__": "gemm"}), "__metadata__", "gemm"),
                (frame({"__metadata__": {"alpha": 2}}), "'alpha'", "'2'", "string"),
                (TINY_GEMM.encode()[:-1], "'b'", "[16,24]", "23 bytes"),
                (TINY_GEMM.encode() + b"\0", "24", "25"),
            ]
        )

    def test_tensor_entries(self):
        rows = [
            ({"a": 5}, "'a'", "'5'"),
            ({"a": entry(dtype="I16")}, "'a'", "I16", "I32"),
            ({"a": entry(dtype=None)}, "'a'", "dtype", "null"),
            ({"a": entry(shape=[-2])}, "'a'", "[-2]"),
            ({"a": entry(shape=[2.5])}, "'a'", "[2.5]"),
            ({"a": entry(shape=2)}, "'a'", "shape '2'"),
            ({"a": entry(shape=[2**63])}, "'a'", "2^63 - 1"),
            ({"a": entry(shape=[2**62 + 2])}, "'a'", "overflows"),
            ({"a": entry(shape=[0, 2**40, 2**40])}, "'a'", "overflows"),
            ({"a": entry(shape=[1] * 8 + [2])}, "rank 9", "limit 8"),
            ({"a": entry(shape=[3])}, "8 bytes", "needs 12"),
            ({"a": entry(data_offsets=[8, 0])}, "[8,0]"),
            ({"a": entry(data_offsets=[0])}, "[0]"),
            ({"a": entry(data_offsets=[4, 12])}, "[4,12]", "8 bytes"),
            ({"a": entry(shape=[1], data_offsets=[4, 8])}, "at 4", "expected 0", "gaps"),
            ({"a": entry(), "b": entry()}, "'b'", "overlap"),
        ]
        self.assert_rejected([(frame(header, bytes(8)), *rest) for header, *rest in rows])

    def test_gemm(self):
        rows = [
            ({"op": None}, "'op' is missing"),
            ({"op": "conv"}, "'conv'", "gemm"),
            ({"b": None, "B": zeros(2, 1)}, "'b' is missing", "'B'"),
            ({"bias": zeros(1)}, "unknown tensor 'bias'", "a, b, c"),
            ({"transa": "true"}, "unknown metadata 'transa'", "trans_a"),
            ({"trans_a": "yes"}, "'trans_a'", "'yes'", "true, false"),
            *(({"alpha": bad}, "'alpha'", f"'{bad}'") for bad in ("", "0,5", "2x", "nan", "1e999")),
            ({"a": zeros(4)}, "'a'", "rank 1", "2 to 4"),
            ({"b": zeros(3, 1)}, "b", "3", "2"),
            ({"b": Tensor.of("F16", [2, 1], [1, 2])}, "b", "f16", "f32"),
            ({"a": zeros(2**40, 0), "b": zeros(0, 2**40)}, "'out'", "overflows"),
            ({"expected.out": zeros(2, 1)}, "'atol.out' is missing"),
            ({"expected.out": zeros(2, 1), "atol.out": "-1"}, "'atol.out'", "-1"),
            ({"expected.out": zeros(1, 2), "atol.out": "1"}, "(1, 2)", "(2, 1)"),
            ({"expected.lse": zeros(2)}, "'expected.lse'", "expected.out"),
            ({"atol.out": "1"}, "'atol.out'"),
        ]
        self.assert_rejected(rows, TINY_GEMM)

    def test_attention(self):
        rows = [
            ({"q": zeros(2, 23, 32)}, "'q'", "rank 3", "rank 4"),
            ({"causal": "true"}, "'true'", "top_left, bottom_right"),
            ({"layout": "sbhd"}, "'sbhd'", "bshd"),
            ({"window_left": "1.5"}, "'window_left'", "'1.5'", "integer"),
            ({"window_left": "-2"}, "window_left", "-2"),
            ({"scale": "1e39"}, "'scale'", "'1e39'", "32-bit"),
            ({"cu_seqlens_k": None}, "cu_seqlens_k"),
            ({"cu_seqlens_q": zeros(4)}, "'cu_seqlens_q'", "F32", "I32"),
            ({"cu_seqlens_q": integers()}, "'cu_seqlens_q'", "0 elements"),
            ({"cu_seqlens_q": integers(-1, 5, 9, 23)}, "cu_seqlens_q[0] is -1", "expected 0"),
            ({"cu_seqlens_q": integers(0, 9, 5, 23)}, "cu_seqlens_q[2] is 5", "9"),
            ({"cu_seqlens_k": integers(0, 5, 9, 29)}, "cu_seqlens_k[3] is 29", "28"),
        ]
        self.assert_rejected(rows, inputs_of("attention_forward_f16_varlen"))

    def test_lengths_and_pages_are_checked_before_they_reach_a_gpu(self):
        self.machine("gfx942", hip=6)
        paged = inputs_of("serving_f16_paged_decode").changed(seqlens_k=integers(1, 17, 48))
        rows = [
            ({"seqlens_k": None}, "seqlens_k is NULL"),
            ({"seqlens_k": integers(1, 1)}, "seqlens_k has 2 elements", "sequences = 3"),
            ({"seqlens_k": integers(1, -1, 1)}, "seqlens_k[1] is -1", "0 to 48"),
            ({"seqlens_k": integers(1, 1, 49)}, "seqlens_k[2] is 49", "0 to 48"),
            (
                {"block_table": integers(0, 0, 0, 1, 9, 0, 2, 3, 4, shape=[3, 3])},
                "[1, 1] is 9",
                "9 pages",
            ),
            (
                {"block_table": integers(0, -1, -1, 1, 2, 99, 3, 4, -1, shape=[3, 3])},
                "[2, 2] is -1",
            ),
            ({"block_table": None}, "k has batch size 9", "q has 3"),
        ]
        self.assert_rejected(rows, paged)

    def test_four_bit(self):
        rows = [
            ({"format": "int4"}, "'int4'", "nf4, fp4"),
            ({"blocksize": None}, "'blocksize' is missing"),
            ({"blocksize": "0"}, "blocksize is 0"),
            ({"blocksize": "48"}, "blocksize", "48"),
            *(({"shape": bad}, f"'{bad}'", "N,K") for bad in ("48", "48x256", "-48,256", "(")),
            ({"shape": "96,128"}, "256 columns", "K = 128"),
            ({"shape": "49,256"}, "packed", "6144", "6272"),
            ({"shape": f"{2**40},256"}, "packed", "6144"),
            ({"nested_offset": "1"}, "nested_absmax is NULL"),
        ]
        self.assert_rejected(rows, inputs_of("matmul_4bit_nf4_f16_one_row"))

    def test_a_case_cannot_drive_the_terminal(self):
        case = TINY_GEMM.changed(op="\x1b[2J\x9b\n" + "x" * 5000).save(self.tmp / "case")
        result = self.cli("run", case, "--json", status=2)
        self.assertIn(r"\x1b[2J\xc2\x9b\x0a", result.stderr)
        self.assertNotRegex(result.stdout + result.stderr, "[\x1b\x9b]")
        self.assertLess(len(result.stderr), 500)

    def test_paths_that_are_not_files(self):
        os.mkfifo(self.tmp / "pipe")
        for path, cause in (("absent", "No such file"), (".", "regular"), ("pipe", "regular")):
            for command in ("run", "explain"):
                self.assertRegex(self.cli(command, path, status=2).stderr, f"'{path}'.*{cause}")

    def test_an_existing_output_is_left_alone(self):
        out = self.tmp / "out"
        out.write_text("kept")
        self.cli(
            "run", TINY_GEMM.changed(b=zeros(3, 1)).save(self.tmp / "case"), "-o", out, status=2
        )
        self.assertEqual(out.read_text(), "kept")

    def test_damaged_headers_never_crash(self):
        draw = random.Random(1)
        original = inputs_of("serving_bf16_paged_mixed_batch").encode()
        header_end = 8 + int.from_bytes(original[:8], "little")
        for _ in range(100):
            damaged = bytearray(original)
            damaged[draw.randrange(header_end)] = draw.choice(b'0123456789-",[]{}\0\xff')
            (self.tmp / "case").write_bytes(damaged)
            self.assertIn(self.cli("run", "case", status=None).status, (0, 2), damaged[:header_end])


if __name__ == "__main__":
    unittest.main()
