"""Choice by measurement. All times are scripted, on the stand-in GPU's clock."""

import json
import os
import shutil
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from framework.harness import Gpu
from system.scenarios.support import GEMM, Scenario, plugin
from system.tuning.support import ONE_CALL_A_SAMPLE, TimedMachine


class Measuring(TimedMachine):
    def test_every_provider_and_variant_is_timed_by_the_gpus_clock(self):
        self.script("4 3", "5 1 2")
        contenders = self.contenders()
        self.assertEqual(
            {name: round(c["median_ns"] / 1e6, 3) for name, c in contenders.items()},
            {"usual": 4, "usual v1": 3, "rival": 5, "rival v1": 1, "rival v2": 2},
        )
        self.assertTrue(contenders["rival v1"]["winner"])
        self.assertGreater(contenders["rival v1"]["samples"], contenders["rival"]["samples"])
        result = self.cli("run", self.case, env={"ROCM_DISPATCH_LOG": "trace"})
        self.assertRegex(result.stderr, r"rival runs gemm .*, as v1\n")

    def test_a_challenger_must_win_by_more_than_noise(self):
        for usual, rival, winner in [
            ("2", "1.9", "rival"),
            ("2", "1.98", "usual"),
            ("2", "2.1~1", "usual"),
            ("2", "1~2.1", "usual"),
            ("1~3", "1.5", "usual"),
            ("3~1", "1.5", "usual"),
        ]:
            with self.subTest(usual=usual, rival=rival):
                self.script(usual, rival)
                self.assertEqual(self.winner(), winner)

    def test_only_one_that_agrees_with_the_default_may_win(self):
        self.script("4", "3 1:wrong 1:silent 1:decline 1:fail")
        contenders = self.contenders()
        self.assertTrue(contenders["rival"]["winner"])
        self.assertEqual(
            [contenders[f"rival v{n}"]["reason"]["code"] for n in (1, 2, 3, 4)],
            ["tuning_disagrees", "tuning_disagrees", "declined", "tuning_failed"],
        )
        self.assertRegex(contenders["rival v1"]["reason"]["message"], r"out\[0\] is 3.03, .* is 3$")

    def test_contenders_are_probed_first(self):
        self.env["ROCM_DISPATCH_PROBE"] = "auto"
        self.script("2", "1:wrong")
        self.assertEqual(self.contenders()["rival"]["reason"]["code"], "wrong_answer")

    def test_each_contender_finds_the_same_c_in_a_gemm_in_place(self):
        square = {"dtype": "f32", "shape": [3, 3], "strides": [5, 1]}
        record = {"kind": "rocm-dispatch problem", "format": 1, "arch": "gfx942", "op": "gemm"}
        record |= {"tensors": dict.fromkeys(["a", "b", "out"], square), "options": {"beta": 2}}
        path = self.tmp / "record"
        path.write_text(json.dumps(record, separators=(",", ":")))
        self.assertEqual(self.winner(path), "rival")
        self.assertIn("adding c", self.stored()[0]["class"])

    def test_a_failure_of_the_default_is_an_error(self):
        self.script("2:fail", "1")
        (result,) = self.tune(self.case, status=1)
        self.assertEqual(result["error"]["status"], "ROCD_LAUNCH_FAILED")
        self.script("2:decline", "1:decline")
        (result,) = self.tune(self.case, status=1)
        self.assertRegex(result["error"]["message"], "no permitted provider .*usual: .*rival: ")
        self.assertEqual(self.stored(), [])

    def test_a_dry_run_stores_nothing(self):
        self.assertRegex(self.cli("tune", self.case, "--dry-run").stdout, r"winner +rival .* 2.00x")
        self.assertEqual(self.serves(), "usual")

    def test_bad_usage_is_named(self):
        for words, arguments in [
            ("takes cases, problems or record files", []),
            ("takes cases, problems or record files", [self.case, "--clear"]),
            ("no dry run", ["--clear", "--dry-run"]),
            ("seconds is -1", [self.case, "--seconds=-1"]),
            ('no provider "rivel"', [self.case, "--provider", "rivel"]),
            ("nothing to time", [self.gemm(0)]),
        ]:
            with self.subTest(words):
                self.assertIn(words, self.cli("tune", *arguments, status=2).stderr)


class Following(TimedMachine):
    def setUp(self):
        super().setUp()
        self.assertEqual(self.winner(), "rival")

    def test_the_winner_serves_its_class_and_no_other(self):
        self.assertEqual(
            [self.serves(self.gemm(m)) for m in (4, 5, 8, 9)], ["usual", "rival", "rival", "usual"]
        )
        self.assertEqual(self.serves(self.gemm(6, trans_b="true")), "usual")

    def test_explain_shows_the_timings(self):
        explained = self.explain()
        self.assertTrue(explained["chosen"]["tuned"])
        self.assertIn("tuning found it", self.candidate(explained, "usual")["reason"]["message"])
        self.assertRegex(
            self.cli("explain", self.case).stdout,
            r"(?s)tuning decided.*M 5-8.*usual +2 ms .*winner +rival +1 ms",
        )

    def test_a_call_that_the_winner_declines_falls_back(self):
        self.script("2", "1:odd")
        served = [self.cli_json("run", self.gemm(m))["provider"] for m in (5, 6)]
        self.assertEqual(served, ["rival", "usual"])

    def test_settings_outrank_it(self):
        for setting in [
            {"ROCM_DISPATCH_PROVIDER": "usual"},
            {"ROCM_DISPATCH_PROVIDER": "-rival"},
            {"ROCM_DISPATCH_LIB_PATH": str(self.files["usual"])},
        ]:
            with self.subTest(setting):
                self.assertEqual(self.cli_json("run", self.case, env=setting)["provider"], "usual")
                explained = self.cli_json("explain", self.case, env=setting)
                self.assertFalse(explained["chosen"]["tuned"])
                self.assertEqual(explained["tuning"]["reason"]["code"], "tuning_ignored")

    def test_it_does_not_pass_a_provider_that_it_was_not_timed_against(self):
        self.cli("tune", "--clear")
        self.tune(self.case, "--provider", "rival")
        self.assertEqual(self.serves(), "usual")

    def test_a_contest_without_some_provider_replaces_it_only_once_it_is_void(self):
        full = self.stored()
        for provider in ("usual", "rival", "-builtin-gpu,-rival"):
            (result,) = self.tune(self.case, f"--provider={provider}")
            self.assertEqual(result["tuning"]["reason"]["code"], "tuning_kept")
        self.assertEqual(self.stored(), full)
        os.utime(self.files["rival"], (0, 0))
        (result,) = self.tune(self.case, "--provider=usual")
        self.assertEqual(self.stored(), [result["tuning"]])

    def test_a_context_follows_its_own_tuning_at_once_unless_a_call_is_deterministic(self):
        steps = ["gemm", "tune", "gemm", "deterministic"]
        before, tuned, after, deterministic = self.host(*(f"{step}@gpu:0" for step in steps))
        self.assertEqual((tuned["schema"], tuned["tuning"]["reason"]), (1, None))
        self.assertEqual(
            [(call["status"], call["provider"]) for call in (before, after, deterministic)],
            [("ROCD_OK", "usual"), ("ROCD_OK", "rival"), ("ROCD_OK", "usual")],
        )

    def test_like_gpus_share_it(self):
        libraries = self.root / "opt/rocm/lib"
        self.machine("gfx942", Gpu("gfx942", compute_units=4), "gfx1100", "gfx942")
        self.env["ROCM_PATH"] = str(libraries)
        chosen = [
            self.cli_json("explain", self.case, f"--device=gpu:{n}")["chosen"] for n in range(4)
        ]
        self.assertEqual([choice["tuned"] for choice in chosen], [True, False, False, True])
        self.assertEqual(len(self.stored()), 1)

    def test_a_snapshot_replays_it(self):
        snapshot = self.tmp / "snapshot"
        self.cli("doctor", "--snapshot", snapshot, status=None)
        self.cli("tune", "--clear", env={"ROCM_DISPATCH_SYSROOT": snapshot}, status=2)
        self.cli("tune", "--clear")
        chosen = self.cli_json("explain", self.case, "--replay", snapshot)["chosen"]
        self.assertEqual((chosen["provider"], chosen["tuned"]), ("rival", True))


class Storing(TimedMachine):
    def assert_void(self, code, words):
        self.assertEqual(self.serves(), "usual")
        reason = self.explain()["tuning"]["reason"]
        self.assertEqual(reason["code"], code)
        self.assertIn(words, reason["message"])

    def test_a_result_is_void_once_any_contender_changes(self):
        for path in self.files.values():
            self.assertEqual(self.winner(), "rival")
            with path.open("ab") as library:
                library.write(b"\0")
            self.assert_void("tuning_outdated", str(path))

    def test_it_outlives_a_link_or_a_copy_but_not_another_build_of_that_size_and_date(self):
        self.tune(self.case)
        path = self.files["rival"]
        seconds = int(path.stat().st_mtime)
        os.link(self.files["usual"], self.tmp / "link")
        os.replace(shutil.copy(path, self.tmp / "copy"), path)
        os.utime(path, (seconds, seconds))
        self.assertEqual(self.serves(), "rival")
        path.write_bytes(path.read_bytes().replace(b"GNU\0", b"GNV\0", 1))
        os.utime(path, (seconds, seconds))
        self.assert_void("tuning_outdated", str(path))

    def test_it_is_void_where_its_winner_is_not_found(self):
        moved = shutil.move(self.files["rival"], self.tmp)
        self.cli("tune", self.case, *ONE_CALL_A_SAMPLE, env={"MAGMA_HOME": moved})
        self.assert_void("tuning_winner_absent", moved)

    def test_a_garbled_result_is_ignored_and_rebuilt(self):
        self.tune(self.case)
        path = Path(self.stored()[0]["file"])
        sound = path.read_bytes()
        for garbled in (b"", sound[:-30], sound.replace(b'"variant":0', b'"variant":7')):
            path.write_bytes(garbled)
            self.assert_void("tuning_unreadable", "garbled")
        self.tune(self.case)
        self.assertEqual(self.serves(), "rival")

    def test_processes_that_tune_at_once_all_keep_their_results(self):
        cases = [self.gemm(2**n) for n in range(4)] * 2
        with ThreadPoolExecutor(len(cases)) as pool:
            list(pool.map(self.tune, cases))
        self.assertEqual([tuning["reason"] for tuning in self.stored()], [None] * 4)
        self.assertEqual(self.cli("tune", "--clear", "--device", "cpu").stdout[-2:], "0\n")
        self.assertEqual(self.cli("tune", "--clear").stdout, "tuning results removed: 4\n")
        self.assertEqual(self.serves(cases[0]), "usual")

    def test_the_oldest_results_make_room(self):
        self.tune(self.case)
        folder = Path(self.stored()[0]["file"]).parent
        for age in range(4096):
            (folder / f"{age:016x}").touch()
            os.utime(folder / f"{age:016x}", (age, age))
        self.tune(self.gemm(1))
        self.assertEqual(len(self.stored()), 2048, "as many as a record holds")
        self.assertEqual(self.serves(), "rival")

    def test_a_result_that_cannot_be_stored_is_a_failure(self):
        self.env["ROCM_DISPATCH_HOME"] = str(self.case)
        (result,) = self.tune(self.case, status=1)
        self.assertEqual(result["tuning"]["reason"]["code"], "cache_unwritable")


class Classes(Scenario):
    def test_each_option_of_attention_has_a_class_of_its_own(self):
        self.machine("gfx942", hip=6)
        problems = [
            f"attention_forward bf16 Hq=2 Sq=4 Sk=20 D={dim} {option}"
            for dim in (64, 128)
            for option in ("", "mask", "alibi", "kv_dtype=f16", "kv_dtype=f8_e4m3fn")
        ]
        self.cli("tune", *problems, *ONE_CALL_A_SAMPLE)
        self.assertEqual(len(self.cli_json("tune", "--list")["results"]), len(problems))


class OnTheCpu(Scenario):
    def test_a_result_holds_for_one_number_of_threads(self):
        self.env["ROCM_DISPATCH_NUM_THREADS"] = "3"
        self.cli("tune", GEMM, *ONE_CALL_A_SAMPLE)
        self.assertIn("3 threads", self.cli_json("explain", GEMM)["tuning"]["class"])
        self.env["ROCM_DISPATCH_NUM_THREADS"] = "2"
        self.assertIsNone(self.cli_json("explain", GEMM)["tuning"])

    def test_one_that_draws_another_dropout_mask_may_not_win(self):
        self.machine().install(plugin("first"))
        self.env["ROCM_DISPATCH_PROBE"] = "off"
        head = {"dtype": "f32", "shape": [1, 1, 4, 8], "strides": [0, 0, 8, 1]}
        record = {"kind": "rocm-dispatch problem", "format": 1, "arch": "cpu"}
        record |= {"op": "attention_forward", "options": {"dropout": 0.5}}
        record["tensors"] = dict.fromkeys(["q", "k", "v", "out"], head)
        (self.tmp / "record").write_text(json.dumps(record, separators=(",", ":")))
        (result,) = self.cli_json("tune", "record", *ONE_CALL_A_SAMPLE)["results"]
        first, builtin, *_ = result["tuning"]["contenders"]
        self.assertEqual((first["winner"], builtin["reason"]["code"]), (True, "dropout_mask"))

    def test_each_document_states_its_schema(self):
        for command in (["info"], ["explain", GEMM], ["check"], ["doctor"], ["tune", "--list"]):
            self.assertEqual(self.cli_json(*command)["schema"], 1, command)


class WarmGpuCalls(TimedMachine):
    def test_hip_is_asked_about_each_address_on_every_call(self):
        def queries(*steps):
            trace = self.tmp / "-".join(steps)
            self.served(*steps, env={"STANDIN_HIP_TRACE": trace})
            return trace.read_text().count("hipPointerGetAttributes")

        once = queries("gemm@gpu:0")
        self.assertGreater(once, 0)
        self.assertEqual(queries("thrice@gpu:0"), 3 * once)


if __name__ == "__main__":
    unittest.main()
