"""Problems in words, for explain, tune and run."""

import json
import unittest

from framework import harness
from system.cli.case_files import CASE_DIR

# With the class of problem that each must be.
PROBLEMS = {
    "gemm f16 M=3 N=8 K=16 trans_b": "gemm f16, batch 1, M 3-4, N 5-8, K 9-16, b by columns",
    "gemm,f64,batch=2,M=1,N=2,K=2,bias": "gemm f64, batch 2, M 1, N 2, K 2, adding c",
    "attention_forward BF16 Hq=4 Hk=2 Sq=8 D=16 Dv=8 layout=bshd causal=top_left": (
        "attention_forward bf16, B 1, Hq 3-4, Hk 2, Sq 5-8, Sk 5-8, D 16, Dv 8, q in bshd, "
        "k in bshd, with causal or window masks"
    ),
    "attention_forward f32 B=2 Hq=1 Sq=1 Sk=30 D=8 page_size=4 sinks": (
        "attention_forward f32, B 2, Hq 1, Hk 1, Sq 1, Sk 17-32, D 8, Dv 8, page size 3-4, "
        "with seqlens_k, a paged KV cache, sinks"
    ),
    "attention_backward f32 B=2 Hq=1 Sq=4 D=8 packed bias dropout=0.5": (
        "attention_backward f32, B 2, Hq 1, Hk 1, Sq 3-4, Sk 3-4, D 8, Dv 8, "
        "with bias, packed sequences, dropout"
    ),
    "attention_forward bf16 Hq=1 Sq=2 D=576 Dv=8 mask alibi kv_dtype=f8_e4m3fn v_scale=2": (
        "attention_forward bf16, B 1, Hq 1, Hk 1, Sq 2, Sk 2, D 576, Dv 8, f8_e4m3fn, "
        "with a boolean mask, ALiBi, keys and values that need converting"
    ),
    "attention_backward f16 Hq=2 Sq=4 D=8 sinks softcap=3 align=bottom_right window_left=1": (
        "attention_backward f16, B 1, Hq 2, Hk 2, Sq 3-4, Sk 3-4, D 8, Dv 8, window_left 1, "
        "with causal or window masks, softcap, sinks"
    ),
    "gemm bf16 M=1 N=2 K=2 bias dtype=f32": (
        "gemm bf16, batch 1, M 1, N 2, K 2, adding c, with an f32 result from 16-bit operands"
    ),
    "quantize_4bit f32 N=2 K=64 format=fp4": "quantize_4bit f32, values 65-128, block 33-64, fp4",
    "dequantize_4bit f16 N=2 K=64 blocksize=32 nested": (
        "dequantize_4bit f16, values 65-128, block 17-32, with nested scales"
    ),
    "matmul_4bit bf16 M=1 N=2 K=64 bias": (
        "matmul_4bit bf16, M 1, N 2, K 33-64, block 33-64, with bias"
    ),
    "import_weights f16 format=awq N=8 K=256": "import_weights f32, N 5-8, K 129-256, group 65-128, awq",
    "dequantize,f32,format=fp8,N=4,K=32,scale_block=2,16": (
        "dequantize f32, N 3-4, K 17-32, group 9-16, fp8, with imported weights"
    ),
    "matmul_quantized bf16 format=q4_k M=3 N=2 K=256 E=4 T=2 checkpoint": (
        "matmul_quantized bf16, M 3-4, T 2, E 3-4, N 2, K 129-256, q4_k, with experts"
    ),
    "quantize f16 format=mxfp4 N=2 K=32": "quantize f16, N 2, K 17-32, mxfp4",
}


class ProblemText(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.env["ROCM_DISPATCH_NUM_THREADS"] = "1"

    def tuned_class(self, source):
        (result,) = self.cli_json("tune", source, "--dry-run", "--seconds", 0.001)["results"]
        return result["tuning"]["class"].replace(" 1 thread,", "")

    def test_each_is_explained_tuned_run_and_recorded(self):
        record = self.tmp / "record"
        for words, expected in PROBLEMS.items():
            with self.subTest(words):
                self.assertEqual(self.cli_json("explain", words)["op"], expected.split()[0])
                self.assertEqual(self.tuned_class(words), expected)
                self.cli("run", words, env={"ROCM_DISPATCH_RECORD": record})
                line = record.read_text().splitlines()[-1]
                self.assertEqual(json.loads(line)["op"], expected.split()[0])
                (self.tmp / "last").write_text(line)
                self.assertEqual(self.tuned_class("last"), expected)

    def test_options_reach_the_record(self):
        record = self.tmp / "record"
        for words, key, value in (
            ("Sk=64 seqlens_k max_seqlen_k=2", "max_seqlen_k", 2),
            ("causal=top_left", "window_right", 0),
            ("bias", "window_right", None),
        ):
            problem = f"attention_forward f32 Hq=1 Sq=2 D=8 {words}"
            self.cli("run", problem, env={"ROCM_DISPATCH_RECORD": record})
            line = record.read_text().splitlines()[-1]
            self.assertEqual(json.loads(line)["options"].get(key), value, words)

    def test_mistakes_are_named(self):
        for words, message in (
            ("gemv f16 M=1", "'gemv', expected one of attention_forward"),
            ("gemm M=1 N=1", "dtype 'm=1', expected one of f64"),
            ("gemm i32 M=1 N=1 K=1", "a has type i32; gemm takes f64, f32, f16 or bf16"),
            ("gemm f16 M=1 N=1", "option 'K' is missing"),
            ("gemm f16 M=0 N=1 K=1", "option 'M' is '0', expected at least 1"),
            ("gemm f16 M=1 M=2", "'M' is given twice"),
            ("gemm f16 M=1 N=1 K=1 transb", "unknown option 'transb'; this call takes K, M, N"),
            ("dequantize_4bit f16 N=2 K=64 dtype=f32", "'dtype' follows from the rest"),
            ("matmul_4bit f16 M=1 N=2 K=64 shape=3", "'shape' follows from the rest"),
            (f"gemm f16 M={2**40} N=1 K={2**40}", "overflows"),
            ("attention_forward f16 Hq=3 Hk=2 Sq=1 D=8", "not a multiple"),
        ):
            with self.subTest(words):
                self.assertIn(message, self.cli("explain", words, status=2).stderr)

    def test_a_file_of_that_name_goes_first(self):
        (self.tmp / "gemm f16 M=1").write_bytes((CASE_DIR / "gemm_f32.safetensors").read_bytes())
        self.assertRegex(self.cli_json("explain", "gemm f16 M=1")["problem"], "^gemm f32")


if __name__ == "__main__":
    unittest.main()
