"""Third-party plug-ins: building one, and what the library makes of good and bad ones."""

import os
import shutil
import struct
import subprocess
import unittest
from pathlib import Path

from system.scenarios.support import GEMM, Scenario, plugin

ROOT = Path(__file__).resolve().parents[3]


class Example(Scenario):
    def test_built_outside_the_tree_it_is_listed_and_used(self):
        source = shutil.copytree(ROOT / "examples/plugin", self.tmp / "source")
        headers = self.tmp / "prefix/include/rocm_dispatch"
        headers.mkdir(parents=True)
        for name in ("provider.h", "rocm_dispatch.h"):
            shutil.copy(ROOT / "include/rocm_dispatch" / name, headers)
        built = self.tmp / "built"
        for command in (
            ["cmake", "-S", source, "-B", built, f"-DCMAKE_PREFIX_PATH={self.tmp}/prefix"],
            ["cmake", "--build", built],
        ):
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ)

        self.env["ROCM_DISPATCH_LIB_PATH"] = str(built)
        small = ROOT / "tests/data/cases/gemm_f32_beta_zero_ignores_nan.safetensors"
        chosen = self.cli_json("explain", small)["chosen"]
        self.assertEqual((chosen["provider"], chosen["version"]), ("tiny-gemm", "1.0.0"))
        self.assertEqual(self.cli_json("run", small)["provider"], "tiny-gemm")

        served, explained = self.host("gemm@cpu", "explain@cpu")
        self.assertEqual(served["provider"], "builtin-cpu")
        reason = self.candidate(explained, "tiny-gemm")["reason"]
        self.assertEqual(reason["code"], "too_large")
        self.assertIn("the limit is 8", reason["message"])


class Manifests(Scenario):
    def patched(self, old, new):
        image = plugin("first").read_bytes()
        self.assertIn(old, image)
        path = self.tmp / "librocm_dispatch_first.so"
        path.write_bytes(image.replace(old, new))
        self.env.update(ROCM_DISPATCH_LIB_PATH=str(path), SCRIPTED_LOG=str(self.tmp / "log"))
        return path

    def test_every_feature_of_the_first_release_brings_no_later_option(self):
        operations, f32, dropout = 0b1110, 0b10, 1 << 8
        first_features = (1 << 10) - 1
        self.patched(
            struct.pack("<3I", operations, f32, dropout),
            struct.pack("<3I", operations, 0b1110, first_features),
        )
        forward, backward = (f"attention_{way} f32 Hq=1 Sq=4" for way in ("forward", "backward"))
        for problem, is_accepted in [
            (f"{forward} D=512 bias sinks softcap=2 k_scale=2", True),
            (f"{forward} D=513", False),
            (f"{forward} D=8 mask", False),
            (f"{forward} D=8 alibi", False),
            (f"{forward} D=8 kv_dtype=f16", False),
            (f"{forward} D=8 v_scale=2", False),
            (f"{forward} D=8 Sk=32 page_size=16 causal=bottom_right", True),
            (f"{forward} D=8 Sk=32 page_size=16 causal=bottom_right window_left=2", False),
            (f"{forward} D=8 Sk=32 page_size=16 causal=top_left", False),
            (f"{backward} D=8 bias", True),
            (f"{backward} D=8 sinks", False),
            (f"{backward} D=8 softcap=2", False),
            ("gemm f16 M=1 N=1 K=1", True),
            ("gemm f16 M=1 N=1 K=1 dtype=f32", False),
        ]:
            verdict = self.candidate(self.cli_json("explain", problem), "first")
            self.assertEqual(verdict["accepted"], is_accepted, problem)

    def test_a_bad_manifest_is_rejected_without_loading(self):
        name = b"first".ljust(32, b"\0") + b"1.2.3".ljust(32, b"\0")
        archs = name + bytes(256)
        image = plugin("first").read_bytes()
        manifest = image[image.index(archs) :][: len(archs) + 20]
        for code, words, old, new in [
            ("bad_manifest", "its name is", name, b"Fir t" + name[5:]),
            ("bad_manifest", "device_type is 7", archs + b"\1", archs + b"\7"),
            ("bad_manifest", "struct_size is 8", struct.pack("<2I", 456, 0) + name,
             struct.pack("<2I", 8, 0) + name),
            ("bad_manifest", "where it has 456 bytes", struct.pack("<2I", 456, 0) + name,
             struct.pack("<2I", 464, 0) + name),
            ("bad_manifest", "reserves", struct.pack("<2I", 456, 0) + name,
             struct.pack("<2I", 456, 1) + name),
            ("bad_manifest", "reserves", manifest + bytes(68), manifest + bytes(67) + b"\1"),
            ("cpu_level", "needs riscv", archs, name + b"riscv".ljust(256, b"\0")),
        ]:  # fmt: skip
            with self.subTest(words):
                path = self.patched(old, new)
                explained = self.cli_json("explain", GEMM)
                (reason,) = (c["reason"] for c in explained["candidates"] if c["path"] == str(path))
                self.assertEqual(reason["code"], code)
                self.assertIn(words, reason["message"])
                result = self.cli("run", GEMM, "--json")
                self.assertEqual(result.json["provider"], "builtin-cpu")
                self.assertIn(words, result.stderr, "a rejected override is a warning")
                self.assertFalse((self.tmp / "log").exists())


class Fallback(Scenario):
    def setUp(self):
        super().setUp()
        self.use_plugins("first", "second")
        self.env["ROCM_DISPATCH_PROBE"] = "off"

    def test_the_highest_rank_serves(self):
        self.assertEqual(self.served("gemm@cpu"), ["first"])

    def test_a_refusal_or_an_untouched_retreat_moves_on(self):
        for cue in ("refuse", "decline"):
            with self.subTest(cue):
                self.env["SCRIPTED_first"] = cue
                first, again, explained = self.host("gemm@cpu", "gemm@cpu", "explain@cpu")
                self.assertEqual([first["provider"], again["provider"]], ["second", "second"])
                self.assertEqual(self.stderr.count("told to"), 1, "one warning, not one a call")
                self.assertNotIn("\x1b", self.stderr)
                candidate = self.candidate(explained, "first")
                reason = candidate["reason"] or candidate["notes"][0]
                self.assertEqual(reason["code"], cue)

    def test_a_failure_that_may_have_written_does_not_move_on(self):
        self.env["SCRIPTED_first"] = "fail"
        (result,) = self.host("gemm@cpu")
        self.assertEqual(result["status"], "ROCD_LAUNCH_FAILED")
        self.assertIn("first failed", result["message"])

    def test_providers_can_be_forced_and_excluded(self):
        for setting, provider in [
            ("second", "second"),
            ("-first", "second"),
            (" -First , gemm = -SECOND ", "builtin-cpu"),
            ('"Builtin_CPU"', "builtin-cpu"),
            ("attention=second", "first"),
            ("builtin-cpu,gemm=second", "second"),
            ("auto", "first"),
        ]:
            with self.subTest(setting):
                self.env["ROCM_DISPATCH_PROVIDER"] = setting
                self.assertEqual(self.served("gemm@cpu"), [provider])

    def test_a_forced_provider_that_cannot_serve_is_an_error(self):
        self.env.update(ROCM_DISPATCH_PROVIDER="first", SCRIPTED_first="decline")
        (result,) = self.host("gemm@cpu")
        self.assertEqual(result["status"], "ROCD_UNSUPPORTED")
        self.assertIn("forced provider first", result["message"])
        self.assertIn("decline", result["message"])

    def test_a_mistyped_provider_is_named(self):
        self.env["ROCM_DISPATCH_PROVIDER"] = "frist"
        (result,) = self.host("gemm@cpu")
        self.assertEqual(result["status"], "ROCD_INVALID_ARGUMENT")
        self.assertRegex(result["message"], r'no provider "frist".*builtin-cpu.*first')


if __name__ == "__main__":
    unittest.main()
