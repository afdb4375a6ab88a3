"""What a release stored still opens, whole. What a later release stored is refused, and left as it is."""

import json
import shutil
import unittest

from abi.baseline import RELEASES
from abi.samples import FROM_MIRROR, SNAPSHOT, STORED, WithSamples
from system.scenarios.support import CASES, GEMM, plugin

LOCK = STORED / "app.lock"
RECORD = STORED / "record.jsonl"
ENTRY = "sample-1.2-4321007020238699"
TIMINGS = [("usual", False, 2_000_000), ("rival", True, 1_000_000)]


def timings(tuning):
    return [(c["provider"], c["winner"], c["median_ns"]) for c in tuning["contenders"]]


def files_in(folder):
    """With the target of each link."""
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def holds(whole, part):
    """Whether one JSON value has all that another has, and perhaps more."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(any(holds(item, wanted) for item in whole) for wanted in part)
    return whole == part


class Format(WithSamples):
    def newer(self, sample, version):
        """A copy of a sample, with 99 for the version that ends the text `version`."""
        copy = self.tmp / f"newer-{sample.name}"
        self.assertIn(version, sample.read_text())
        copy.write_text(sample.read_text().replace(version, version[:-1] + "99"))
        return copy

    def assert_refused(self, arguments, words, status=2):
        before = files_in(self.tmp)
        self.assertIn(words, self.cli(*arguments, status=status).stderr)
        self.assertEqual(files_in(self.tmp), before)


class Fetching(Format):
    def assert_installs_the_sample(self, *arguments):
        shutil.rmtree(self.home)
        self.cli("fetch", *arguments, *FROM_MIRROR)
        made, stored = (files_in(home / "store" / ENTRY) for home in (self.home, STORED / "home"))
        self.assertTrue(holds(*(json.loads(f.pop(".rocm-dispatch.json")) for f in (made, stored))))
        self.assertEqual(made, stored)

    def test_a_lock_file_reproduces_its_store(self):
        self.assert_installs_the_sample("--locked", LOCK)

    def test_a_catalogue_does_too(self):
        machine = ("--cpu", "x86_64", "--hip-version", "6.4", "--arch", "gfx942")
        self.assert_installs_the_sample(
            "sample", "--catalogue", STORED / "catalogue.json", *machine
        )

    def test_a_store_is_intact_and_satisfies_its_lock_file(self):
        self.assertIn(ENTRY, self.cli("fetch", "--verify").stdout)
        self.cli("fetch", "--locked", LOCK, "--offline", "--write-lock", "again.lock")
        again = json.loads((self.tmp / "again.lock").read_text())
        self.assertTrue(holds(again["packages"], json.loads(LOCK.read_text())["packages"]))
        self.assertEqual(files_in(self.home), files_in(STORED / "home"))

    def test_the_loader_searches_a_store(self):
        paths = [c["path"] for c in self.cli_json("explain", GEMM)["candidates"]]
        self.assertIn(f"{self.home}/store/{ENTRY}/lib/librocm_dispatch_sample.so", paths)

    def test_a_newer_lock_file_or_catalogue(self):
        lock = self.newer(LOCK, '"lock_version": 1')
        self.assert_refused(["fetch", "--locked", lock, "--prune", *FROM_MIRROR], "version is 99")
        catalogue = self.newer(STORED / "catalogue.json", '"catalogue_version": 1')
        self.assert_refused(["fetch", "--list", "--catalogue", catalogue], "version is 99")

    def test_a_newer_store(self):
        (self.home / "store/.format").write_text("99\n")
        self.assert_refused(["fetch", "--remove", "sample"], "has format 99", status=1)
        self.assertIn("store_too_new", self.cli("doctor", "--json", status=None).stdout)


class TuningResults(Format):
    def setUp(self):
        super().setUp()
        self.machine("gfx942", hip=6).install(plugin("usual"))
        self.env.update(
            ROCM_DISPATCH_PROVIDER="-builtin-gpu", ROCM_DISPATCH_PROBE="off", TIMED_usual="1"
        )
        (self.file,) = self.home.glob("tuning/*/*/*")

    def test_another_build_shows_it_and_says_why_it_is_void(self):
        (listed,) = self.cli_json("tune", "--list")["results"]
        for tuning in (listed["tuning"], self.cli_json("explain", GEMM)["tuning"]):
            self.assertEqual(timings(tuning), TIMINGS)
            self.assertEqual(tuning["problem"], "gemm f32, batch 1, M 33, N 47, K 29")
            self.assertEqual(tuning["reason"]["code"], "tuning_outdated")

    def test_tuning_again_replaces_it(self):
        self.cli("tune", GEMM, "--seconds", "1e-9")
        (listed,) = self.cli_json("tune", "--list")["results"]
        self.assertEqual(
            (listed["tuning"]["file"], listed["tuning"]["reason"]), (str(self.file), None)
        )

    def test_a_newer_one(self):
        newer = "rocm-dispatch tuning 99\nanything at all\n"
        self.file.write_text(newer)
        (tuned,) = self.cli_json("tune", GEMM, "--seconds", "1e-9", status=1)["results"]
        for tuning in (tuned["tuning"], self.cli_json("explain", GEMM)["tuning"]):
            self.assertEqual(tuning["reason"]["code"], "tuning_newer")
            self.assertIn("format 99", tuning["reason"]["message"])
        self.assertEqual(self.file.read_text(), newer)


class ImportedWeights(Format):
    def test_each_format_gives_its_checkpoints_values(self):
        samples = list((RELEASES[1] / "stored").glob("imported_*.safetensors"))
        self.assertGreater(len(samples), 15)
        for sample in samples:
            with self.subTest(sample.name):
                (out,) = self.cli_json("run", sample)["outputs"]
                self.assertTrue(out["comparison"]["passed"])


class Records(Format):
    def test_each_line_is_the_problem_that_was_recorded(self):
        tuned = self.cli_json(
            "tune", RECORD, "--dry-run", "--seconds", "1e-9", "--provider", "builtin-cpu",
            env={"ROCM_DISPATCH_NUM_THREADS": 2},
        )  # fmt: skip
        recorded = [json.loads(line) for line in RECORD.read_text().splitlines()]
        self.assertEqual(len({line["op"] for line in recorded}), 6)
        self.assertEqual(
            [result["tuning"]["class"] for result in tuned["results"]],
            [line["class"] for line in recorded],
        )

    def test_a_newer_one(self):
        record = self.newer(RECORD, '"format":1')
        self.assert_refused(["tune", record], "99")
        newer = record.read_text()
        self.cli("run", GEMM, env={"ROCM_DISPATCH_RECORD": record})
        self.assertTrue(record.read_text().startswith(newer))


class Snapshots(Format):
    def explain(self, case, device):
        arguments = (CASES / f"{case}.safetensors", "--device", device, "--replay", SNAPSHOT)
        return self.cli_json("explain", *arguments, status=None)

    def test_saving_a_replay_loses_nothing(self):
        self.cli("doctor", "--replay", SNAPSHOT, "--snapshot", "again.json", status=1)
        again, stored = (json.loads(p.read_text()) for p in (self.tmp / "again.json", SNAPSHOT))
        del stored["tunings"][0]["result"]["file"]  # It is on another machine.
        for key in stored.keys() - {"format", "written_by"}:
            self.assertTrue(holds(again[key], stored[key]), key)

    def test_its_tuning_is_followed(self):
        explained = self.explain("gemm_f32", "gpu:0")
        self.assertEqual(timings(explained["tuning"]), TIMINGS)
        self.assertTrue(holds(explained["chosen"], {"provider": "rival", "tuned": True}))

    def test_what_it_says_of_each_library_means_the_same(self):
        for case, device, provider, code in [
            ("attention_forward_f16_varlen", "gpu:0", "aotriton", None),
            ("attention_forward_f16_varlen", "gpu:1", "aotriton", "no_fixup_kernel"),
            ("attention_forward_f16", "gpu:1", "aotriton", None),
            ("attention_backward_bf16_causal_gqa", "gpu:0", "aotriton", None),
            ("attention_forward_f32_odd_dims_scale", "cpu", "first", "wrong_answer"),
            ("attention_forward_f16", "gpu:0", "builtin-gpu", "excluded"),
            ("gemm_f16_trans_b", "gpu:0", "hipblaslt", None),
            ("gemm_f32", "gpu:1", "rocblas", "no_tensile_data"),
            ("gemm_f32", "gpu:1", "usual", None),
            ("dequantize_4bit_nf4_bf16", "gpu:0", "bitsandbytes", None),
        ]:
            with self.subTest(f"{case} on {device}"):
                candidates = self.explain(case, device)["candidates"]
                (reason,) = (c["reason"] for c in candidates if c["provider"] == provider)
                self.assertEqual(reason and reason["code"], code)

    def test_a_newer_one(self):
        snapshot = self.newer(SNAPSHOT, '"format": 1')
        self.assert_refused(["info", "--replay", snapshot], "has format 99")


if __name__ == "__main__":
    unittest.main()
