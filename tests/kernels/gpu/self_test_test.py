"""A built-in kernel gives known answers before it serves. The stand-in HIP spoils some on cue."""

import unittest
from pathlib import Path

from libraries.blas.vendors import Vendors
from system.scenarios.support import CASES, Scenario

DECODE = CASES / "attention_forward_f16_decode.safetensors"
LONG_SUM = CASES / "gemm_f16_long_sum.safetensors"
GEMM = CASES / "gemm_f16_trans_b.safetensors"


class SelfTest(Scenario):
    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", hip=7)

    def spoil(self, rules):
        self.env["STANDIN_HIP_KERNELS"] = rules

    def launches(self, case, **env):
        """The kernels that give the case's expected values."""
        result = self.cli("run", case, "--json", env={"ROCM_DISPATCH_LOG": "trace", **env})
        self.assertEqual((result.json["provider"], result.json["passed"]), ("builtin-gpu", True))
        self.stderr = result.stderr
        lines = result.stderr.splitlines()
        return [line.split("launches ")[1].split()[0] for line in lines if "gpu launches" in line]

    def explained(self, case, *flags):
        return self.cli_json("explain", case, "--device", "gpu:0", *flags, status=None)

    def test_a_kernel_that_fails_in_any_way_gives_way_to_another(self):
        self.assertEqual(self.launches(GEMM), ["rocd_gemm_skinny_f16"])
        for fault, code in [
            ("nothing", "wrong_answer"),
            ("partial", "wrong_answer"),
            ("fault", "wrong_answer"),
            ("crash", "probe_crashed"),
            ("hang", "probe_timeout"),
        ]:
            with self.subTest(fault):
                self.env["ROCM_DISPATCH_HOME"] = str(self.tmp / fault)
                self.env["ROCM_DISPATCH_PROBE_TIMEOUT"] = "5" if fault == "hang" else "300"
                self.spoil(f"gemm_skinny_f16={fault}")
                self.assertEqual(self.launches(GEMM), ["rocd_gemm_f16"])
                self.assertIn("the kernel rocd_gemm_skinny_f16 is not used", self.stderr)
                notes = self.candidate(self.explained(GEMM), "builtin-gpu")["notes"]
                self.assertEqual([note["code"] for note in notes], [code])

    def test_sums_stay_whole_if_their_merge_fails(self):
        self.assertEqual(self.launches(LONG_SUM), ["rocd_gemm_skinny_f16", "rocd_gemm_reduce"])
        self.env["ROCM_DISPATCH_HOME"] = str(self.tmp / "other")
        self.spoil("gemm_reduce=nothing")
        self.assertEqual(self.launches(LONG_SUM), ["rocd_gemm_skinny_f16"])

    def test_with_no_kernel_left_the_call_is_refused_with_the_reason(self):
        self.spoil("rocd_decode=nothing,rocd_attention=partial")
        for probe in ("off", "auto"):
            report = self.cli_json("run", DECODE, env={"ROCM_DISPATCH_PROBE": probe}, status=1)
            self.assertEqual(report["error"]["status"], "ROCD_UNSUPPORTED")
            self.assertRegex(report["error"]["message"], "kernel rocd_decode_.*known-answer test")
        snapshot = self.tmp / "snapshot.json"
        doctor = self.cli("doctor", "--snapshot", snapshot, status=1)
        self.assertIn("rocd_decode_128_f16", doctor.stdout)
        for flags in ([], ["--replay", snapshot]):
            verdict = self.candidate(self.explained(DECODE, *flags), "builtin-gpu")
            self.assertEqual(verdict["reason"]["code"], "wrong_answer")

    def test_the_verdict_is_kept_until_check_tests_it_again(self):
        self.assertTrue(self.explained(GEMM)["chosen"]["provisional"])
        self.spoil("gemm_skinny_f16=nothing")
        self.launches(GEMM)
        self.spoil("")
        self.assertEqual(self.launches(GEMM), ["rocd_gemm_f16"])
        self.assertNotIn("probing", self.stderr)
        self.assertFalse(self.explained(GEMM)["chosen"]["provisional"])
        self.cli("check", "--device", "gpu:0")
        self.assertEqual(self.launches(GEMM), ["rocd_gemm_skinny_f16"])

    def test_check_tries_the_kernels_that_usual_calls_do_not(self):
        self.spoil("attention_256_bf16=nothing")
        result = self.cli(
            "check", "--device", "gpu:0", env={"ROCM_DISPATCH_PROBE": "off"}, status=1
        )
        self.assertIn("rocd_attention_256_bf16", result.stdout)

    def test_a_home_that_cannot_be_written_bars_no_kernel(self):
        Path(self.env["ROCM_DISPATCH_HOME"]).write_text("")
        self.assertEqual(self.launches(GEMM), ["rocd_gemm_skinny_f16"])

    def test_the_copy_kernel_is_tried_with_the_library_that_needs_it(self):
        vendors = Vendors(self.root, ["gfx942"], 7)
        vendors.rocblas()
        vendors.hipblaslt()
        self.spoil("copy_matrix=nothing")
        self.launches(GEMM)
        for vendor in ("rocblas", "hipblaslt"):
            self.assertRegex(self.stderr, f"{vendor} .*known-answer test")


if __name__ == "__main__":
    unittest.main()
