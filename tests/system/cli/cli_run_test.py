"""`rocm-dispatch run` on well-formed cases."""

import math
import os
import stat
import unittest
from pathlib import Path

from case_files import CASE_DIR, TINY_GEMM, Case, Tensor, inputs_of, path_of
from framework import harness

CASES = sorted(CASE_DIR.iterdir())
LEVELS = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"]


def output_dtype(name, case):
    fixed = {"lse": "F32", "dsinks": "F32", "absmax": "F32", "packed": "U8"}
    inputs = (case.tensors[key].dtype for key in ("q", "a", "x") if key in case.tensors)
    return fixed.get(name) or case.metadata.get("dtype", "").upper() or next(inputs)


def expecting(values, atol="0.5"):
    return TINY_GEMM.changed(**{"expected.out": Tensor.of("F64", [2, 1], values), "atol.out": atol})


class RunTest(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.out = self.tmp / "out.safetensors"

    def run_case(self, case, *flags, **options):
        return self.cli("run", case.save(self.tmp / "case"), "-o", self.out, *flags, **options)

    def result(self, name="out"):
        return Case.load(self.out).tensors[name]

    def assert_outputs_match(self, case):
        outputs = Case.load(self.out).tensors
        expected = {key for key in case.tensors if key.startswith("expected.")}
        self.assertEqual({f"expected.{name}" for name in outputs}, expected)
        for name, got in outputs.items():
            wanted, atol = case.tensors[f"expected.{name}"], float(case.metadata[f"atol.{name}"])
            self.assertEqual((got.dtype, got.shape), (output_dtype(name, case), wanted.shape))
            self.assertEqual(len(got.values()), len(wanted.values()))
            pairs = zip(got.values(), wanted.values())
            self.assertEqual([(a, b) for a, b in pairs if a != b and not abs(a - b) <= atol], [])

    def usable_packs(self):
        arch = self.cli_json("info", "--device", "cpu")["devices"][0]["arch"]
        levels = LEVELS[: LEVELS.index(arch) + 1] if arch in LEVELS else [arch]
        if "avx512_bf16" in Path("/proc/cpuinfo").read_text().split():
            levels.append("x86-64-v4-bf16")
        folder = harness.build_dir() / "lib/rocm_dispatch"
        return [folder / f"librocm_dispatch_cpu_{isa}.so" for isa in levels if isa != "x86-64-v2"]

    def test_every_case_on_every_cpu_pack(self):
        self.assertGreaterEqual(len(CASES), 32)
        for pack in self.usable_packs():
            env = {"ROCM_DISPATCH_LIB_PATH": pack}
            for path in CASES:
                with self.subTest(pack=pack.name, case=path.stem):
                    chosen = self.cli_json("explain", path, env=env)["chosen"]
                    self.assertTrue(pack.samefile(chosen["path"]), chosen)
                    case = Case.load(path)
                    report = self.run_case(case.without_expectations(), "--json", env=env).json
                    self.assertEqual(report["provider"], "builtin-cpu")
                    self.assert_outputs_match(case)

    def test_every_case_passes_its_own_comparison(self):
        for path in CASES:
            with self.subTest(case=path.stem):
                report = self.cli_json("run", path)
                self.assertTrue(all(out["comparison"]["passed"] for out in report["outputs"]))

    def test_text_names_the_provider_and_the_error(self):
        text = self.run_case(expecting([17.25, 39])).stdout
        self.assertRegex(text, r"gemm on cpu \(.+\), served by builtin-cpu")
        self.assertIn("out  F32  (2, 1)  ok: max error 0.25, atol 0.5", text)

    def test_a_mismatch_fails_and_still_writes_the_output(self):
        text = self.run_case(expecting([17, 40]), status=1).stdout
        self.assertIn(
            "1 of 2 elements are off by more than 0.5; at (1, 0) it is 39, expected 40", text
        )
        self.assertEqual(self.result().values(), [17, 39])

    def test_no_tolerance_excuses_nan_or_infinity(self):
        for wrong in (math.nan, math.inf):
            report = self.run_case(expecting([wrong, 39], "1e300"), "--json", status=1).json
            self.assertFalse(report["passed"])
            self.assertEqual(report["outputs"][0]["comparison"]["mismatches"], 1)

    def test_nan_matches_nan(self):
        a = Tensor.of("F32", [2, 2], [math.nan, 2, 3, 4])
        self.assertTrue(
            self.run_case(expecting([math.nan, 39]).changed(a=a), "--json").json["passed"]
        )

    def test_values_may_be_spelt_as_python_prints_them(self):
        self.run_case(TINY_GEMM.changed(trans_a="True", trans_b="False", alpha=" 1e+01 "))
        self.assertEqual(self.result().values(), [230, 340])
        for shape in ("(8, 128)", "[8, 128]"):
            self.run_case(inputs_of("dequantize_4bit_nf4_bf16").changed(shape=shape, format="NF4"))
            self.assertEqual(self.result().shape, [8, 128])

    def test_a_file_may_be_as_pytorch_saves_it(self):
        self.run_case(TINY_GEMM.changed(format="pt"))
        self.assertIn("unknown", self.run_case(TINY_GEMM.changed(format="nf4"), status=2).stderr)
        pages = Tensor.of("F32", [2, 1, 1, 1], [5, 7])
        tensors = {
            "q": Tensor.of("F32", [1, 1, 1, 1], [1]),
            "k": pages,
            "v": pages,
            "seqlens_k": Tensor.of("I64", [1], [2]),
            "block_table": Tensor.of("I64", [1, 3], [-1, 1, 1 << 40]),
        }
        options = {"op": "attention_forward", "causal": "bottom_right", "window_left": "0"}
        self.run_case(Case(options, tensors))
        self.assertEqual(self.result().values(), [7])
        wrapping = Tensor.of("I64", [1, 3], [0, (1 << 32) + 1, 0])
        self.run_case(Case(options, tensors).changed(block_table=wrapping), status=2)

    def test_both_operands_broadcast(self):
        a, b = Tensor.of("F32", [2, 1, 1, 1], [1, 2]), Tensor.of("F32", [3, 1, 1], [3, 4, 5])
        self.run_case(TINY_GEMM.changed(a=a, b=b))
        self.assertEqual(self.result(), Tensor.of("F32", [2, 3, 1, 1], [3, 4, 5, 6, 8, 10]))

    def test_empty_tensors(self):
        report = self.run_case(TINY_GEMM.changed(a=Tensor("F32", [0, 2], b"")), "--json").json
        self.assertEqual((report["provider"], self.result().shape), ("", [0, 1]))
        self.run_case(TINY_GEMM.changed(a=Tensor("F32", [2, 0], b""), b=Tensor("F32", [0, 1], b"")))
        self.assertEqual(self.result().values(), [0, 0])

    def test_attention_without_heads_is_explained_on_a_gpu(self):
        self.machine("gfx942", hip=6)
        headless = dict.fromkeys("qkv", Tensor("F16", [1, 0, 4, 64], b""))
        case = Case({"op": "attention_forward"}, headless).save(self.tmp / "case")
        explained = self.cli_json("explain", case, "--device", "gpu:0")
        self.assertEqual(explained["chosen"]["provider"], "builtin-gpu")

    def test_an_output_too_big_for_memory_is_refused(self):
        a, b = Tensor("F32", [1 << 25, 0], b""), Tensor("F32", [0, 1 << 25], b"")
        self.assertIn(str(1 << 52), self.run_case(TINY_GEMM.changed(a=a, b=b), status=1).stderr)

    def test_the_output_replaces_a_file_whole(self):
        target = self.tmp / "target"
        target.write_text("old")
        target.chmod(0o640)
        self.out.symlink_to(target)
        with target.open() as reader:
            self.run_case(TINY_GEMM)
            self.assertEqual(reader.read(), "old")
        self.assertEqual(Case.load(target).metadata["provider"], "builtin-cpu")
        self.assertEqual(stat.S_IMODE(target.stat().st_mode), 0o640)
        self.assertEqual(list(self.tmp.glob(".rocm-dispatch-*")), [])

    def test_a_pipe_is_written_to_and_not_replaced(self):
        os.mkfifo(self.out)
        with open(os.open(self.out, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
            self.run_case(TINY_GEMM)
            self.assertTrue(reader.read().endswith(Tensor.of("F32", [2], [17, 39]).data))

    def test_a_bad_output_path_is_named(self):
        case = TINY_GEMM.save(self.tmp / "case")
        for out, cause in (("no/out", "No such file"), (".", "directory"), ("./case", "overwrite")):
            self.assertIn(cause, self.cli("run", case, "-o", out, status=2).stderr)
        self.assertEqual(Case.load(case), TINY_GEMM)

    def test_a_forced_provider_that_cannot_serve_fails(self):
        flags = ("--provider", "magma", "-o", self.out)
        self.assertIn("magma", self.cli("run", path_of("gemm_f32"), *flags, status=1).stderr)
        self.assertFalse(self.out.exists())


if __name__ == "__main__":
    unittest.main()
