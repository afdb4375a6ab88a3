"""The common flags, and `info`, `explain` and `check`."""

import unittest

from case_files import path_of
from framework import harness

GEMM = path_of("gemm_f32")


class UsageTest(harness.TestCase):
    def test_help_and_version(self):
        for command in ("info", "explain", "run", "check"):
            self.assertIn(f"\n  {command} ", self.cli("--help").stdout)
            self.assertIn("--device", self.cli(command, "--help").stdout)
        version = self.cli_json("info")["version"]
        self.assertEqual(self.cli("--version").stdout, f"rocm-dispatch {version}\n")

    def test_help_is_also_a_command(self):
        for command in ((), ("run",), ("tune",)):
            text = self.cli("help", *command).stdout
            self.assertEqual(text, self.cli(*command, "--help").stdout)
            self.assertIn("Examples:", text)
        self.assertIn(self.cli("--help").stdout, self.cli(status=2).stderr)

    def test_every_document_starts_with_its_schema(self):
        for command in (("info",), ("doctor",), ("run", GEMM), ("explain", GEMM), ("inof",)):
            document = self.cli_json(*command, status=None)
            self.assertEqual(next(iter(document.items())), ("schema", 1), command)

    def test_bad_usage(self):
        for arguments, cause in (
            ((), "command"),
            (("inof",), "no command 'inof'; the commands are info, "),
            (("info", "--verbose"), "--verbose"),
            (("info", "check"), "check"),
            (("run",), "CASE is required; see rocm-dispatch run --help"),
            (("tune", "--clear", "--provider", "cblas"), "no --provider"),
            (("tune", "--list", "--seconds", "1"), "no --seconds"),
            (("tune", "--list", "--dry-run"), "no --dry-run"),
            (("tune", GEMM, "--seconds", "0"), "--seconds is 0"),
            (("run", GEMM, "-o", ""), "--output"),
            (("run", GEMM, "-o", "-"), "standard input or output"),
            (("info", "--replay", "absent.json"), "cannot read 'absent.json'"),
            (("info", "--provider", "magam"), "magam"),
            (("doctor", "--provider", "magam"), "magam"),
            (("run", GEMM, "--provider", "magam"), "magam"),
            *(
                (("info", "--device", bad), f"'{bad}'")
                for bad in ("gpu", "gpu:-1", "gpu:0x", "cuda:0")
            ),
        ):
            with self.subTest(arguments=arguments):
                result = self.cli(*arguments, status=2)
                self.assertIn(cause, result.stderr)
                self.assertEqual(result.stdout, "")
                error = self.cli_json(*arguments, status=2)["error"]
                self.assertEqual(error["code"], "bad_input")
                self.assertIn(cause, error["message"])

    def test_flags_go_before_or_after_the_command(self):
        self.machine("gfx942", hip=6)
        flags = ("--json", "--device", "cpu", "--provider", "builtin-cpu")
        before = self.cli(*flags, "explain", GEMM).json
        self.assertEqual(before["device"], "cpu")
        self.assertEqual(before, self.cli("explain", GEMM, *flags).json)

    def test_an_error_does_not_name_the_function_that_raised_it(self):
        result = self.cli("run", GEMM, "--provider", "magma", status=1)
        self.assertRegex(result.stderr, "^rocm-dispatch: the forced provider magma")

    def test_a_missing_device_fails(self):
        for command in (("info",), ("check",), ("run", GEMM), ("explain", GEMM)):
            error = self.cli_json(*command, "--device", "gpu:0", status=1)["error"]
            self.assertEqual(error["code"], "failed")
            self.assertRegex(error["message"], "no gpu:0.*cpu")

    def test_the_provider_flag_outranks_the_variable(self):
        env = {"ROCM_DISPATCH_PROVIDER": "magma"}
        self.cli("run", GEMM, env=env, status=1)
        report = self.cli_json("run", GEMM, "--provider", "builtin-cpu", env=env)
        self.assertEqual(report["provider"], "builtin-cpu")


class InfoTest(harness.TestCase):
    def test_a_machine_without_rocm(self):
        (cpu,) = self.cli_json("info")["devices"]
        self.assertEqual((cpu["id"], cpu["recommended"]), ("cpu", True))
        text = self.cli("info").stdout
        self.assertIn("HIP runtime: none", text)
        self.assertIn(cpu["arch"], text)
        self.assertRegex(text, r"gemm +f64 f32 f16 bf16 +builtin-cpu +/.*librocm_dispatch_cpu_")

    def test_gpus_and_their_runtime(self):
        root = self.machine("gfx1031", hip=6)
        env = {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
        gpu, _ = self.cli_json("info", env=env)["devices"]
        self.assertEqual(
            (gpu["id"], gpu["arch"], gpu["physical_arch"]), ("gpu:0", "gfx1030", "gfx1031")
        )
        text = self.cli("info", env=env).stdout
        self.assertIn(f"HIP runtime: {root}/opt/rocm/lib/libamdhip64.so", text)
        self.assertRegex(text, r"gfx1030, physically gfx1031, \d+ compute units, wave32, 16.0 GiB")

    def test_one_device(self):
        self.machine("gfx942", "gfx1100", hip=6)
        devices = self.cli_json("info", "--device", "gpu:1")["devices"]
        self.assertEqual([device["arch"] for device in devices], ["gfx1100"])


class ExplainTest(harness.TestCase):
    def test_text_has_every_candidate_with_its_reason_and_fix(self):
        text = self.cli("explain", GEMM).stdout
        explanation = self.cli_json("explain", GEMM)
        self.assertRegex(text, "chosen: +builtin-cpu")
        reasons = [candidate["reason"] for candidate in explanation["candidates"]]
        self.assertTrue(any(reasons))
        for candidate in explanation["candidates"]:
            verdict = "accepted" if candidate["accepted"] else "rejected"
            self.assertIn(f"{verdict}  {candidate['provider']}", text)
            for piece in (candidate["path"], *(candidate["reason"] or {}).values()):
                self.assertIn(piece, text)

    def test_it_fails_when_nothing_can_serve(self):
        flags = ("--provider", "magma")
        self.assertIsNone(self.cli_json("explain", GEMM, *flags, status=1)["chosen"])
        self.assertIn("nothing can serve", self.cli("explain", GEMM, *flags, status=1).stdout)

    def test_only_run_touches_the_gpu(self):
        self.machine("gfx942", hip=6)
        trace = self.tmp / "trace"
        env = {"STANDIN_HIP_TRACE": trace}
        self.cli("info", env=env)
        self.assertEqual(self.cli_json("explain", GEMM, env=env, status=None)["device"], "gpu:0")
        self.assertFalse(trace.exists())
        self.cli("run", GEMM, env=env, status=None)
        self.assertTrue(trace.exists())

    def test_a_file_name_cannot_drive_the_terminal(self):
        (self.tmp / "librocm_dispatch_\x1b[2J.so").write_text("not a library")
        result = self.cli("explain", GEMM, env={"ROCM_DISPATCH_LIB_PATH": self.tmp})
        self.assertIn(r"librocm_dispatch_\x1b[2J.so", result.stdout)
        self.assertNotIn("\x1b", result.stdout + result.stderr)


class CheckTest(harness.TestCase):
    def test_the_cpu_kernels_pass(self):
        results = self.cli_json("check")["results"]
        passed = [result for result in results if result["outcome"] == "passed"]
        self.assertLessEqual(
            {"attention_forward", "gemm", "quantize_4bit", "dequantize_4bit", "matmul_4bit"},
            {result["op"] for result in passed if result["provider"] == "builtin-cpu"},
        )
        text = self.cli("check").stdout
        self.assertRegex(text, r"\n  matmul_4bit +f32 f16 bf16 +passed")
        self.assertIn(f"\n{len(passed)} passed, 0 failed", text)

    def test_the_provider_flag_takes_rules_too(self):
        results = self.cli_json("check", "--provider", "gemm=-builtin-cpu")["results"]
        operations = {result["op"] for result in results if result["provider"] == "builtin-cpu"}
        self.assertIn("attention_forward", operations)
        self.assertNotIn("gemm", operations)

    def test_it_fails_when_nothing_passed(self):
        self.assertIn("0 passed", self.cli("check", "--provider", "magma", status=1).stdout)

    def test_one_device(self):
        self.machine("gfx942", hip=6)
        results = self.cli_json("check", "--device", "cpu")["results"]
        self.assertEqual({result["device"] for result in results}, {"cpu"})


if __name__ == "__main__":
    unittest.main()
