"""The benchmark's options, counters and checks. No timing is asserted."""

import json
import unittest

import harness

BRIEFLY = "--benchmark_min_time=0.0001"


class BenchTest(harness.TestCase):
    def bench(self, *arguments, **options):
        program = harness.build_dir() / "bin/rocm_dispatch_bench"
        return self.run_program([program, BRIEFLY, *arguments], **options)

    def test_quick_run_covers_each_family_and_names_its_peer(self):
        result = self.bench("--quick", "--device", "cpu", "--provider=builtin-cpu")
        table = result.stdout[result.stdout.index("Served by") :]
        for name in ("gemm/1024/f32", "prefill/f32", "decode/dense/bf16", "nf4/matmul/1"):
            self.assertRegex(table, rf"{name} +builtin-cpu .* G(FLOP|B)/s")
        self.assertRegex(table, r"prefill/f32 .* \d+\.\d\dx gemm/1024/f32")
        self.assertRegex(table, r"dispatch/attention +nothing .* ns on dispatch/direct")
        self.assertRegex(result.stderr, r"peer: (OpenBLAS [\d.]+, core \w+|none)")

    def test_json_rates_count_the_work_of_the_shape(self):
        work = {
            "gemm/skinny/bf16": ("FLOP", 2 * 16 * 4096 * 4096),
            "decode/paged/f16": ("bytes", 2 * 8 * 8192 * 128 * 2),
            "nf4/quantize": ("bytes", 4096 * 4096 * (2 + 1 / 2 + 4 / 64)),
            "nf4/dequantize": ("bytes", 4096 * 4096 * (2 + 1 / 2 + 4 / 64)),
        }
        result = self.bench("--benchmark_format=json", "--benchmark_filter=" + "|".join(work))
        runs = json.loads(result.stdout)["benchmarks"]
        self.assertEqual(len(runs), len(work))
        for run in runs:
            counter, amount = work[run["name"].removesuffix("/real_time")]
            self.assertAlmostEqual(run[counter] * run["real_time"] / 1000 / amount, 1, places=4)

    def test_a_provider_that_writes_nothing_fails_the_run(self):
        env = {
            "ROCM_DISPATCH_LIB_PATH": harness.build_dir() / "bench/librocm_dispatch_nothing.so",
            "ROCM_DISPATCH_PROBE": "off",
        }
        selection = "--benchmark_filter=gemm/1024/f32/real|decode/dense/f32|nf4/quantize"
        result = self.bench("--provider", "nothing", selection, env=env, status=1)
        self.assertRegex(result.stdout, r"gemm/1024/f32 +FAILED: wrong result")
        self.assertRegex(result.stdout, r"decode/dense/f32 +FAILED: wrong result")
        self.assertRegex(result.stdout, r"nf4/quantize +unsupported")

    def test_bad_usage_is_named(self):
        for arguments, message in (
            (["--device", "gpu:7"], "no device 'gpu:7'; this machine has cpu"),
            (["--provider"], "--provider needs a value"),
            (["--fast"], "unknown argument '--fast'"),
        ):
            self.assertIn(message, self.bench(*arguments, status=2).stderr)


if __name__ == "__main__":
    unittest.main()
