"""How NumPy's arrays and PyTorch's tensors cross into the library, and errors out of it."""

import sys
import tempfile
import unittest
from unittest import mock

import numpy as np
import torch
from torch.autograd import forward_ad

import rocm_dispatch as rd

A = np.arange(12, dtype=np.float32).reshape(3, 4)
B = np.arange(8, dtype=np.float32).reshape(4, 2)
Q = np.random.default_rng(0).standard_normal((1, 2, 3, 8), dtype=np.float32)


class Foreign:
    """Has DLPack and nothing else."""

    def __init__(self, array, device=(1, 0), **forced):
        self.array, self.device, self.forced = array, device, forced
        self.shape, self.dtype = array.shape, array.dtype

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | self.forced)


def is_seen_in_place(array):
    """The library refuses an output that overlaps an input, but not a copy of one."""
    first = array[:1, :1]
    if isinstance(array, np.ndarray):
        first.flags.writeable = True
    try:
        rd.gemm(array[:1], B[:, :1], out=first)
    except rd.InvalidArgumentError as error:
        return "overlap" in str(error)
    return False


class Arrays(unittest.TestCase):
    def test_errors_name_types_and_keywords_as_the_caller_does(self):
        x = torch.ones(2, 2)
        for dtype, name in ((torch.bool, "bool"), (torch.float8_e4m3fn, "f8_e4m3fn")):
            with self.assertRaisesRegex(rd.InvalidArgumentError, f"a has type {name};"):
                rd.gemm(x.to(dtype), x)
        with self.assertRaisesRegex(TypeError, "^unexpected keyword argument 'alhpa'"):
            rd.gemm(x, x, alhpa=2)

    def test_results_are_of_the_first_arguments_kind(self):
        for a, b in ((A, torch.tensor(B)), (torch.tensor(A), B), (A, Foreign(B))):
            out = rd.gemm(a, b)
            self.assertIs(type(out), type(a))
            self.assertEqual(out.tolist(), (A @ B).tolist())
        self.assertEqual(rd.last_provider(), rd.explain(rd.gemm, A, B)["chosen"]["provider"])

    def test_views_are_not_copied(self):
        read_only = np.broadcast_to(A[1], (5, 4))
        for view in (A[1:], A[::2], np.asfortranarray(A), read_only):
            self.assertTrue(is_seen_in_place(view))
            np.testing.assert_array_equal(rd.gemm(view, B), view @ B)
        tensor = torch.zeros(8, 6).T[1:, ::2]
        self.assertTrue(is_seen_in_place(tensor))
        self.assertFalse(is_seen_in_place(A.copy()[:, ::-1]))

    def test_pytorchs_tensors_come_through_the_exchange_api(self):
        with mock.patch.object(torch, "to_dlpack", side_effect=AssertionError):
            self.assertEqual(rd.gemm(torch.tensor(A), B).tolist(), (A @ B).tolist())

    def test_inputs_that_the_library_cannot_take_are_copied(self):
        np.testing.assert_array_equal(rd.gemm(A[::-1, ::-1], B), A[::-1, ::-1] @ B)
        negated = torch.complex(torch.tensor(A), torch.tensor(A)).conj().imag
        self.assertTrue(negated.is_neg())
        for frombuffer, dtype in ((np.frombuffer, A.dtype), (torch.frombuffer, torch.float32)):
            misaligned = frombuffer(bytearray(b"." + A.tobytes()), dtype=dtype, offset=1)
            np.testing.assert_array_equal(rd.gemm(misaligned.reshape(3, 4), B), A @ B)
        np.testing.assert_array_equal(rd.gemm(negated, B), -A @ B)

    def test_each_operand_is_treated_by_its_own_kind(self):
        negated = torch.complex(torch.tensor(B), torch.tensor(B)).conj().imag
        misaligned = torch.frombuffer(bytearray(b"." + B.tobytes()), dtype=torch.float32, offset=1)
        for a in (A, torch.tensor(A), Foreign(A)):
            for b, values in ((negated, -B), (misaligned.view(4, 2), B), (B[::-1], B[::-1])):
                out = torch.empty(3, 2)
                rd.gemm(a, b, out=out)
                self.assertEqual((out.tolist(), out._version), ((A @ values).tolist(), 1))
            with self.assertRaisesRegex(rd.InvalidArgumentError, "negated view"):
                rd.gemm(a, B, out=negated[:3])
            with self.assertRaisesRegex(rd.InvalidArgumentError, "b requires a gradient"):
                rd.gemm(a, torch.tensor(B, requires_grad=True), out=out)
            with forward_ad.dual_level(), self.assertRaisesRegex(rd.UnsupportedError, "tangent"):
                rd.gemm(a, forward_ad.make_dual(torch.tensor(B), torch.tensor(B)), out=out)

    def test_only_a_call_that_may_have_written_counts_as_a_change(self):
        a, out = torch.tensor(A), torch.zeros(3, 2)
        rd.explain(rd.gemm, a, B, out=out)
        rd.prepare(rd.gemm, a, B, out=out)
        with tempfile.TemporaryDirectory() as folder:
            rd.save_case(f"{folder}/case", rd.gemm, a, B, out=out)
        for refused in (
            lambda: rd.gemm(a, A, out=out),
            lambda: rd.gemm(a, B, out=out, provider="builtin-gpu"),
            lambda: rd.tune(rd.gemm, a, A, out=out),
            lambda: rd.dequantize_4bit(rd.quantize_4bit(a), out=out),
        ):
            self.assertRaises(rd.Error, refused)
        self.assertEqual(out._version, 0)
        rd.tune(rd.gemm, a, B, out=out, seconds=0.001, dry_run=True)
        self.assertEqual(out._version, 1)

    def test_pytorchs_deterministic_mode_applies_to_any_call_with_a_tensor(self):
        def tune(a, b):
            return rd.tune(rd.gemm, a, b, seconds=0.001, dry_run=True)

        mixes = (torch.tensor(A), B), (A, torch.tensor(B))
        for a, b in mixes:
            self.assertIn("tuning", tune(a, b))
        self.addCleanup(torch.use_deterministic_algorithms, False)
        torch.use_deterministic_algorithms(True)
        for a, b in mixes:
            self.assertEqual(rd.gemm(a, b).tolist(), (A @ B).tolist())
            with self.assertRaisesRegex(rd.InvalidArgumentError, "the call is deterministic"):
                tune(a, b)
        self.assertIn("tuning", tune(A, B))

    def test_packed_rows_of_no_sequence_are_filled_only_in_results_that_we_allocate(self):
        for kind, allocator in (
            (np.array, (np, "empty")),
            (torch.tensor, (torch.Tensor, "new_empty")),
        ):
            q, bounds = kind(Q), kind(np.array([1, 2], np.int32))
            packed = {"cu_seqlens_q": bounds, "cu_seqlens_k": bounds}

            with mock.patch.object(*allocator, side_effect=AssertionError):
                out, lse = rd.attention(q, q, q, return_lse=True, **packed)
                gradients = rd.attention_backward(q, q, q, q, out, lse, **packed)
            np.testing.assert_allclose(out[:, :, 1], Q[:, :, 1], rtol=1e-6)
            np.testing.assert_array_equal(lse[:, :, ::2], -np.inf)
            for result in (out, *gradients):
                np.testing.assert_array_equal(result[:, :, ::2], 0)
            given = rd.attention(q, q, q, out=kind(np.ones_like(Q)), **packed)
            np.testing.assert_array_equal(given[:, :, ::2], 1)

    def test_out_is_written_in_place_and_returned(self):
        frame = np.ones((3, 5), np.float32)
        out = frame[:, 1::2]
        self.assertIs(rd.gemm(A, B, out, alpha=2, out=out), out)
        np.testing.assert_array_equal(frame[:, 1::2], 2 * A @ B + 1)
        np.testing.assert_array_equal(frame[:, ::2], 1)
        rd.gemm(Foreign(A), B, out=Foreign(out))
        np.testing.assert_array_equal(out, A @ B)

    def test_nothing_is_kept_after_a_call(self):
        for array in (A.copy(), torch.tensor(A)):
            before = sys.getrefcount(array)
            out = rd.gemm(array, B)
            self.assertRaises(rd.Error, rd.gemm, array, A)
            self.assertEqual((sys.getrefcount(array), sys.getrefcount(out)), (before, 2))

    def test_autograd_is_never_bypassed_silently(self):
        a = torch.tensor(A, requires_grad=True)
        with self.assertRaisesRegex(rd.InvalidArgumentError, "a requires a gradient"):
            rd.gemm(a, B)
        saved = torch.ones(3, 2)
        loss = (a[:, :2] * saved).sum()
        with torch.no_grad():
            rd.gemm(a, B, out=saved)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            loss.backward()

    def test_causal_true_needs_the_alignments_to_agree(self):
        wanted = rd.attention(Q, Q, Q, causal="bottom_right")
        np.testing.assert_array_equal(rd.attention(Q, Q, Q, causal=True), wanted)
        lengths = np.array([2], np.int32)
        for q, options in ((Q[:, :, :1], {}), (Q, {"seqlens_k": lengths})):
            with self.assertRaisesRegex(rd.InvalidArgumentError, "ambiguous"):
                rd.attention(q, Q, Q, causal=True, **options)

    def test_a_window_too_large_for_c_is_no_limit(self):
        wanted = rd.attention(Q, Q, Q)
        np.testing.assert_array_equal(rd.attention(Q, Q, Q, window_left=2**64), wanted)

    def test_bad_calls_name_the_cause_and_write_nothing(self):
        out = np.full((3, 2), 7, np.float32)
        weights = rd.quantize_4bit(A)
        invalid, unsupported = rd.InvalidArgumentError, rd.UnsupportedError
        for error, message, call in (
            (TypeError, "b must be an array", lambda: rd.gemm(A, [[1.0]])),
            (TypeError, "casual", lambda: rd.attention(Q, Q, Q, casual=True)),
            (invalid, "a's K is 4, but b's is 3", lambda: rd.gemm(A, A, out=out)),
            (invalid, "b has rank 1", lambda: rd.gemm(A, B[:, 0])),
            (invalid, "q has rank 0", lambda: rd.attention(np.zeros((), "f"), Q, Q)),
            (invalid, "b has type f64", lambda: rd.gemm(A, B.astype(float), out=out)),
            (invalid, "b cannot be shared", lambda: rd.gemm(A, B.astype(">f4"), out=out)),
            (invalid, "a cannot be shared", lambda: rd.gemm(torch.tensor(A).to_sparse(), B)),
            (invalid, "a cannot be shared", lambda: rd.gemm(torch.empty(3, 4, device="meta"), B)),
            (invalid, "read-only", lambda: rd.gemm(A, B, out=np.broadcast_to(out, out.shape))),
            (invalid, "only as a copy", lambda: rd.gemm(A, B, out=Foreign(out, copy=True))),
            (invalid, r"out.strides\[0\] is -2", lambda: rd.gemm(A, B, out=out[::-1])),
            (invalid, "overlap", lambda: rd.gemm(out, B[:2], out=out)),
            (invalid, "c is NULL", lambda: rd.gemm(A, B, beta=1, out=out)),
            (invalid, "pass the outputs", lambda: rd.gemm(Foreign(A), B)),
            (invalid, "no provider", lambda: rd.gemm(A, B, out=out, provider="absent")),
            (invalid, "'top_left' or", lambda: rd.attention(Q, Q, Q, causal="yes")),
            (invalid, "'nf4' or 'fp4'", lambda: rd.quantize_4bit(A, "int4")),
            (invalid, "blocksize is 0", lambda: rd.quantize_4bit(A, blocksize=0)),
            (invalid, r"\(N, K\)", lambda: rd.matmul_4bit(A.T, weights)),
            (invalid, r"must be \(3, 4\)", lambda: rd.dequantize_4bit(weights, out=A.T.copy())),
            (invalid, "but dtype is", lambda: rd.dequantize_4bit(weights, "e", out=A.copy())),
            (invalid, "made no call", lambda: rd.explain(np.matmul, A, B)),
            (unsupported, "builtin-gpu", lambda: rd.gemm(A, B, out=out, provider="builtin-gpu")),
            (unsupported, "a is on an NVIDIA GPU", lambda: rd.gemm(Foreign(A, (2, 0)), B)),
        ):
            with self.subTest(message), self.assertRaisesRegex(error, message):
                call()
        np.testing.assert_array_equal(out, 7)

    def test_explain_and_prepare_compute_nothing(self):
        out = np.zeros_like(Q)
        report = rd.explain(rd.attention, Q, Q, Q, out=out)
        plan = rd.prepare(rd.attention, Q, Q, Q, out=out)
        self.assertEqual((report["op"], report["device"]), ("attention_forward", "cpu"))
        self.assertEqual(report["chosen"]["provider"], plan.provider)
        self.assertFalse(out.any())

    def test_tune_times_the_contenders_and_a_dry_run_is_not_followed(self):
        contenders = rd.tune(rd.gemm, A, B, seconds=0.01, dry_run=True)["tuning"]["contenders"]
        (winner,) = (each for each in contenders if each["winner"])
        self.assertGreater(winner["median_ns"], 0)
        self.assertFalse(rd.explain(rd.gemm, A, B)["chosen"]["tuned"])

    def test_devices(self):
        devices = rd.devices()
        self.assertEqual((devices[-1].id, sum(d.recommended for d in devices)), ("cpu", 1))
        self.assertEqual(devices[-1].arch, rd.explain(rd.gemm, A, B)["arch"])
