"""The benchmark's options, counts, checks and table. No timing is asserted."""

import json
import statistics
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

from framework import harness
from libraries.blas.vendors import Vendors

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = harness.build_dir() / "bin/rocm_dispatch_bench"
PEERS = ("--peers", sys.executable)
HAS_GFX942 = harness.has_kernels("gfx942")

STAND_INS = """
import os, sys
from pathlib import Path
from types import SimpleNamespace as Namespace

def refuse(reason):
    raise RuntimeError(reason)

def peer(call):
    work = Namespace(run=call, store=lambda: None)
    return lambda *_: Namespace(description="a stand-in", prepare=lambda _: work)

sys.modules["torch_peer"] = Namespace(Pytorch=peer(lambda: {torch}))
sys.modules["ggml_peer"] = Namespace(Ggml=peer(lambda: {ggml}))
"""


class BenchTest(harness.TestCase):
    def bench(self, *arguments, **options):
        """Returns what it printed, and its JSON."""
        output = self.tmp / "run.json"
        result = self.run_program([PROGRAM, "--rounds=1", "--json", output, *arguments], **options)
        return result.stdout, json.loads(output.read_text())

    def rows(self, run, case):
        """A case's rows, by what it is compared with."""
        cells = [row["cells"] for row in run["rows"]]
        return {row["Against"]: row for row in cells if row["Case"] == case}


class OnTheCpu(BenchTest):
    def test_quick_run_covers_each_family_without_python(self):
        table, run = self.bench("--quick", "--device", "cpu", "--provider=builtin-cpu")
        for name in ("gemm/1024/f32", "prefill/f32", "decode/dense/bf16"):
            self.assertRegex(table, rf"{name} +builtin-cpu .* G(FLOP|B)/s +\d+%")
        self.assertRegex(table, r"nf4/matmul/1 +builtin-cpu .* GB/s")
        self.assertRegex(table, r"dispatch/attention +nothing .* dispatch/direct .* \+80 ns")
        self.assertRegex(table, r"Peers: +none")
        work = {name: (case["flops"], case["bytes"]) for name, case in run["cases"].items()}
        self.assertEqual(work["gemm/1024/f32"][0], 2 * 1024**3)
        self.assertEqual(work["prefill/f32"][0], 4 * 8 * 128 * 2048 * 2049 / 2)
        self.assertEqual(work["decode/dense/bf16"][1], 2 * 8 * 8192 * 128 * 2)
        self.assertEqual(work["nf4/matmul/1"][1], 4096 * 4096 * (1 / 2 + 4 / 64))
        self.assertFalse(run["publishable"])

    def test_every_case_runs_and_a_ratio_is_that_of_the_medians(self):
        _, run = self.bench("--small", "--rounds=3")
        listed = self.run_program([PROGRAM, "--list"]).stdout.splitlines()
        self.assertEqual(list(run["cases"]), [line.split()[0] for line in listed])
        speeds = {}
        for name, case in run["cases"].items():
            (own,) = case["contenders"]
            if not name.startswith("dispatch/"):
                self.assertEqual(len(own["seconds"]), 3, (name, own["note"]))
                speeds[name] = case["flops"] / statistics.median(own["seconds"])
        (row,) = (row for row in run["rows"] if row["cells"]["Case"] == "length/prefill/20480")
        expected = speeds["length/prefill/20480"] / speeds["length/prefill/2048"]
        self.assertAlmostEqual(row["ratio"], expected)
        self.assertRegex(row["cells"]["Note"], r"workspace [\d.]+ MB")

    def test_a_provider_that_writes_nothing_fails_the_run(self):
        env = {
            "ROCM_DISPATCH_LIB_PATH": harness.build_dir()
            / "lib/rocm_dispatch/bench/librocm_dispatch_nothing.so",
            "ROCM_DISPATCH_PROBE": "off",
        }
        selection = "--filter=gemm/1024/f32|decode/dense/f32|nf4/quantize"
        table, _ = self.bench("--small", "--provider", "nothing", selection, env=env, status=1)
        self.assertRegex(table, r"gemm/1024/f32 .*FAILED: wrong result")
        self.assertRegex(table, r"decode/dense/f32 .*FAILED: wrong result")
        self.assertRegex(table, r"nf4/quantize .*unsupported")

    def test_avx2_reaches_the_library_and_the_peers(self):
        flags = Path("/proc/cpuinfo").read_text().split()
        pack = harness.build_dir() / "lib/rocm_dispatch/librocm_dispatch_cpu_x86-64-v3.so"
        if "avx2" not in flags or not pack.exists():
            self.skipTest("there are no AVX2 kernels to run")
        env = {"OPENBLAS_CORETYPE": "Prescott"}
        _, run = self.bench("--small", "--avx2", "--filter=gemm/1024/f32", *PEERS, env=env)
        header = dict(run["header"])
        self.assertIn(pack.name, header["builtin-cpu"])
        self.assertIn("Haswell kernels", header["OpenBLAS"])

    def test_an_earlier_result_outlives_a_run_that_does_not_start(self):
        earlier = self.tmp / "earlier.json"
        earlier.write_text("{}")
        for flag in ("--benchmark_typo=1", "--benchmark_filter=nothing_like_it"):
            flags = ["--json", earlier, "--benchmark_list_tests=false", flag]
            result = self.run_program([PROGRAM, *flags], status=2)
            self.assertNotIn("--json holds", result.stderr)
            self.assertEqual(earlier.read_text(), "{}")

    def test_google_benchmarks_flags_and_json(self):
        flags = ("--small", "--benchmark_filter=^gemm/16rows/f32/", "--benchmark_repetitions=2")
        report = self.run_program([PROGRAM, *flags, "--benchmark_format=json"]).json
        self.assertRegex(report["context"]["Device"], "^cpu")
        first, second, *aggregates = report["benchmarks"]
        self.assertEqual({first["name"], second["name"]}, {"gemm/16rows/f32/manual_time"})
        self.assertIn("median", [each["aggregate_name"] for each in aggregates])
        self.assertEqual(first["label"], "builtin-cpu")
        self.assertAlmostEqual(first["flops"] * first["real_time"] / 1e9 / (2 * 16 * 64 * 64), 1)

        table = self.run_program([PROGRAM, *flags, "--benchmark_out=google.json"]).stdout
        self.assertRegex(table, r"\ngemm/16rows/f32 +builtin-cpu .*GFLOP/s\n$")
        self.assertEqual(len(json.loads((self.tmp / "google.json").read_text())["benchmarks"]), 6)

    @unittest.skipUnless(HAS_GFX942, "gfx942's kernels were not built")
    def test_a_gpu_call_counts_what_it_asks_of_hip(self):
        _, run = self.bench("--small", "--filter=dispatch/gpu")
        # The device, the stream's, three pointers, a capture, and two launches.
        self.assertEqual(self.rows(run, "dispatch/gpu")[""]["Note"], "hip_calls 8")

    def test_bad_usage_is_named(self):
        for arguments, message in (
            (["--device", "gpu:7"], "no device 'gpu:7'; this machine has cpu"),
            (["--provider"], "--provider needs a value"),
            (["--fast"], "unknown argument '--fast'"),
            (["--benchmark_fast"], "unknown argument '--benchmark_fast'"),
            (["--benchmark_filter=conv"], "no benchmark matches"),
            (["--rounds", "3x"], "--rounds is '3x'"),
            (["--filter", "("], "--filter '(' is not a regular expression"),
            (["--filter", "conv"], "no case matches 'conv'"),
            (["--json", "no/such.json"], "cannot write no/such.json"),
        ):
            self.assertIn(message, self.run_program([PROGRAM, *arguments], status=2).stderr)


class Peers(BenchTest):
    def with_stand_ins(self, torch, ggml="1 / 0", **options):
        """Decodes against peers whose every call evaluates an expression. Returns their notes."""
        (self.tmp / "sitecustomize.py").write_text(STAND_INS.format(torch=torch, ggml=ggml))
        env = {"PYTHONPATH": self.tmp}
        _, run = self.bench("--small", "--filter=decode/dense/f32", *PEERS, env=env, **options)
        return {one["name"]: one["note"] for one in run["cases"]["decode/dense/f32"]["contenders"]}

    def test_a_real_blas_is_checked_and_timed_on_as_many_threads(self):
        env = {"ROCM_DISPATCH_NUM_THREADS": 1}
        _, run = self.bench("--small", "--filter=gemm/16rows/f(32|64)", *PEERS, env=env)
        self.assertRegex(dict(run["header"])["OpenBLAS"], r"[\d.]+, \w+ kernels, 1 threads")
        for name in ("gemm/16rows/f32", "gemm/16rows/f64"):
            (row,) = self.rows(run, name).values()
            self.assertRegex(row["Ratio"], r"^[\d.]+x$")
            by_name = {one["name"]: one for one in run["cases"][name]["contenders"]}
            self.assertEqual(len(by_name["OpenBLAS"]["seconds"]), 1)

    def test_the_environment_cannot_hold_a_peer_back(self):
        def kernels(**env):
            _, run = self.bench("--small", "--filter=gemm/16rows/f64", *PEERS, env=env)
            return dict(run["header"])["OpenBLAS"]

        self.assertEqual(kernels(OPENBLAS_CORETYPE="Prescott", OMP_THREAD_LIMIT=1), kernels())

    def test_a_missing_peer_is_a_note(self):
        _, run = self.bench("--small", "--filter=decode/dense/f16", *PEERS)
        self.assertRegex(dict(run["header"])["ggml"], "^missing: .*(numpy|ROCD_BENCH_GGML)")
        (row,) = self.rows(run, "decode/dense/f16").values()
        self.assertIn("missing", row["Note"])
        _, run = self.bench("--small", "--filter=^prefill/f32", "--peers", "no-such-python")
        self.assertIn("did not start", dict(run["header"])["PyTorch"])

    def test_a_peer_that_writes_nothing_fails_the_run(self):
        self.assertIn("FAILED: wrong result", self.with_stand_ins("None", status=1)["PyTorch"])

    def test_a_peer_that_raises_or_dies_is_a_note(self):
        notes = self.with_stand_ins("os._exit(3)", ggml="1 / 0")
        self.assertIn("or ended", notes["PyTorch"])
        self.assertEqual(notes["ggml"], "division by zero")

    def test_a_peer_is_stopped_while_another_has_its_turn(self):
        note_and_look = (
            "refuse([Path('/proc', other.name[4:], 'stat').read_text().split()[2]"
            " for other in Path().glob('pid-*')] + [Path(f'pid-{os.getpid()}').touch()])"
        )
        notes = self.with_stand_ins(note_and_look, ggml=note_and_look)
        self.assertTrue(any(note.startswith("['T'") for note in notes.values()), notes)


class Publishing(BenchTest):
    def test_only_a_whole_run_replaces_the_table_and_the_chart(self):
        _, run = self.bench("--small", "--filter=gemm/16rows/f16")
        page = self.tmp / "performance.md"
        original = (ROOT / "docs/performance.md").read_text()
        page.write_text(original)
        command = [sys.executable, "-B", ROOT / "bench/publish.py", "run.json", "--page", page]
        self.assertIn("only a whole run", self.run_program(command, status=1).stderr)
        self.assertEqual(page.read_text(), original)

        run["publishable"] = True
        by_peer = {"Against": "PyTorch", "Ratio": "0.50x"}
        run["rows"].insert(1, {"cells": run["rows"][0]["cells"] | by_peer, "ratio": 0.5})
        (self.tmp / "run.json").write_text(json.dumps(run))
        self.run_program(command)
        written, ratio = page.read_text(), run["rows"][0]["cells"]["Ratio"]
        self.assertRegex(written, rf"`gemm/16rows/f16` .* {ratio} `gemm/16rows/f32`, 0.50x PyTorch")
        self.assertNotIn("`prefill/f32`", written)
        self.assertEqual(written.partition("## Method")[2], original.partition("## Method")[2])
        self.assertIn("0.50x", ElementTree.parse(self.tmp / "performance.svg").getroot().itertext())


@unittest.skipUnless(HAS_GFX942, "gfx942's kernels were not built")
class OnAStandInGpu(BenchTest):
    def setUp(self):
        super().setUp()
        vendors = Vendors(self.machine("gfx942", "gfx942", hip=6), ["gfx942"])
        vendors.rocblas()
        vendors.magma()
        vendors.hipblaslt()

    def test_every_provider_that_accepts_a_case_is_timed_with_events(self):
        selection = "--filter=gemm/16rows/f(32|16)|decode/paged/bf16|nf4/dequantize"
        _, run = self.bench("--small", "--device=gpu:1", selection, *PEERS)
        for case, providers in (
            ("gemm/16rows/f32", ["magma", "builtin-gpu", "rocblas"]),
            ("gemm/16rows/f16", ["hipblaslt", "builtin-gpu", "rocblas"]),
            ("decode/paged/bf16", ["builtin-gpu"]),
        ):
            contenders = run["cases"][case]["contenders"]
            self.assertEqual(contenders[0]["name"], providers[0])
            self.assertCountEqual([one["name"] for one in contenders if one["seconds"]], providers)
            self.assertLessEqual(set(providers[1:]), set(self.rows(run, case)))
        header = dict(run["header"])
        self.assertRegex(header["Device"], "^gpu:1, .*gfx942")
        self.assertRegex(header["HIP"], r"^6\.3.*libamdhip64")
        self.assertLessEqual({"magma", "rocblas", "hipblaslt", "builtin-gpu"}, set(header))
        self.assertNotIn("OpenBLAS", header)

    def test_an_event_that_fails_fails_the_run(self):
        env = {"STANDIN_HIP_FAIL": "hipEventElapsedTime=400"}
        table, _ = self.bench("--small", "--filter=gemm/16rows/f32", env=env, status=1)
        self.assertIn("FAILED: hipEventElapsedTime returned HIP error 400", table)


if __name__ == "__main__":
    unittest.main()
