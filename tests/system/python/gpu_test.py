"""Devices, streams, graphs and workspaces, on the last GPU: a real, emulated or stand-in one."""

import ctypes
import math
import random
import sys
import tempfile
import unittest
from unittest import mock

import device_array
import standin_torch
from device_array import DeviceArray, ExchangedArray, Stream, hip

import rocm_dispatch as rd

SKIPPED = 77
GPU = len(rd.devices()) - 2
KEYS, SIZE = 1024, 16  # Enough keys to be split, which takes a workspace.
BUILTIN = {"provider": "builtin-gpu"}
OUT_OF_MEMORY, LAUNCH_FAILURE = 2, 719


class Decoding:
    """One query against a cache whose length is on the device."""

    def __init__(self, kind):
        draw = random.Random(1).uniform
        self.q, self.k, self.v = (
            kind((1, 1, rows, SIZE), GPU, [draw(-1, 1) for _ in range(rows * SIZE)])
            for rows in (1, KEYS, KEYS)
        )
        self.length = kind((1,), GPU, [KEYS], device_array.int32)
        self.out = kind(self.q.shape, GPU, [0] * SIZE)

    def __call__(self, **options):
        return rd.attention(
            self.q, self.k, self.v, seqlens_k=self.length, out=self.out, **BUILTIN, **options
        )

    def error(self):
        q, k, v = self.q.read(), self.k.read(), self.v.read()
        starts = range(0, self.length.read()[0] * SIZE, SIZE)
        scores = [sum(a * b for a, b in zip(q, k[at : at + SIZE])) for at in starts]
        weights = [math.exp(score / math.sqrt(SIZE)) for score in scores]
        wanted = [sum(w * v[at + d] for w, at in zip(weights, starts)) for d in range(SIZE)]
        return sum(abs(a - b / sum(weights)) for a, b in zip(self.out.read(), wanted))


class OnStream(unittest.TestCase):
    def setUp(self):
        self.stream = Stream(GPU)

    def check_replays(self, step, replay):
        self.stream.synchronize()
        self.assertEqual(step.out.read(), [0] * SIZE, "the call ran, and was not captured")
        for length in (3, KEYS):
            step.length.write([length])
            replay()
            self.assertLess(step.error(), 1e-5)


class AnyProducer(OnStream):
    def test_the_result_is_of_its_kind_and_on_its_device_and_stream(self):
        a = DeviceArray((2, 2), GPU, [1, 2, 3, 4])
        out = rd.gemm(a, a, stream=self.stream.handle.value)
        self.stream.synchronize()
        self.assertEqual((type(out), out.device, out.read()), (DeviceArray, GPU, [7, 10, 15, 22]))
        self.assertEqual(a.streams, [self.stream.handle.value])
        self.assertEqual(rd.explain(rd.gemm, a, a)["device"], rd.devices()[GPU].id)
        self.assertEqual(a.streams[-1], 0)

    def test_the_exchange_api_is_used_only_where_no_stream_needs_ordering(self):
        stream = self.stream.handle.value
        for current, ordered in ((stream, []), (None, [stream])):
            ExchangedArray.current_stream = current
            a = ExchangedArray((1, 1), GPU, [3])
            out = rd.gemm(a, a, stream=stream)
            self.stream.synchronize()
            self.assertEqual((out.read(), a.streams), ([9], ordered))

    def test_four_bits(self):
        on = {"stream": self.stream.handle.value, **BUILTIN}
        values = [2, -2, 0, 2] * 16
        weights = rd.quantize_4bit(DeviceArray((2, 32), GPU, values), **on)
        restored = rd.dequantize_4bit(weights, **on)
        product = rd.matmul_4bit(DeviceArray((1, 32), GPU, [1] * 32), weights, **on)
        self.stream.synchronize()
        self.assertEqual((restored.read(), product.read()), (values, [16, 16]))

    def test_packed_rows_of_no_sequence_are_filled(self):
        q = DeviceArray((1, 1, 2, SIZE), GPU, [1] * 2 * SIZE)
        bounds = DeviceArray((2,), GPU, [0, 1], device_array.int32)
        on = {"stream": self.stream.handle.value, **BUILTIN}
        out, lse = rd.attention(
            q, q, q, cu_seqlens_q=bounds, cu_seqlens_k=bounds, return_lse=True, **on
        )
        self.stream.synchronize()
        self.assertEqual((out.read()[SIZE:], lse.read()[1]), ([0] * SIZE, -math.inf))

    def test_a_prepared_call_is_captured_with_its_own_workspace(self):
        step, on = Decoding(DeviceArray), {"stream": self.stream.handle.value, "no_scratch": True}
        size = rd.prepare(step, **on).workspace_bytes
        with self.assertRaisesRegex(rd.InvalidArgumentError, f"needs {size}"):
            step(**on)
        workspace = DeviceArray((size,), GPU, dtype=device_array.uint8)
        with self.stream.capture() as replay:
            step(workspace=workspace, **on)
        self.check_replays(step, replay)

    def test_an_unprepared_call_is_not_captured(self):
        step = Decoding(DeviceArray)
        with self.assertRaises(rd.NotPreparedError), self.stream.capture():
            step(stream=self.stream.handle.value)

    @unittest.skipIf(GPU < 1, "it needs two GPUs")
    def test_operands_and_stream_must_be_on_one_device(self):
        here, there = (DeviceArray((1, 1), device, [1]) for device in (GPU, 0))
        for b, options, message in (
            (there, {}, "gpu:0"),
            (here, {"stream": Stream(0).handle.value}, "stream belongs to gpu:0"),
            (here, {"workspace": DeviceArray((64,), 0)}, "workspace must be .* on the device of a"),
        ):
            with self.assertRaisesRegex(rd.InvalidArgumentError, message):
                rd.gemm(here, b, **options)

    def test_a_saved_case_waits_for_the_work_that_makes_its_input(self):
        on = {"stream": self.stream.handle.value}
        a = DeviceArray((1, 1), GPU, [3])
        square = rd.gemm(a, a, out=DeviceArray((1, 1), GPU, [0]), **on)
        with tempfile.TemporaryDirectory() as folder:
            rd.save_case(f"{folder}/case", rd.gemm, square, a, **on)
            with open(f"{folder}/case", "rb") as file:
                self.assertEqual(memoryview(file.read()[-8:]).cast("f").tolist(), [9, 3])


class StandinPyTorch(OnStream):
    def setUp(self):
        super().setUp()
        standin_torch.current_streams[GPU] = self.stream
        self.step = Decoding(standin_torch.Tensor)
        self.workspace_bytes = rd.prepare(self.step, no_scratch=True).workspace_bytes
        standin_torch.allocations.clear()

    def test_a_call_runs_on_the_current_stream_with_the_librarys_scratch(self):
        self.step()
        self.stream.synchronize()
        self.assertLess(self.step.error(), 1e-5)
        self.assertEqual(standin_torch.allocations, [])

    def test_a_captured_call_takes_its_workspace_from_pytorch(self):
        # PyTorch's allocator may be used during a capture, and hipMalloc may not.
        pooled = standin_torch.Tensor((self.workspace_bytes,), GPU, dtype=device_array.uint8)
        allocator = mock.patch.object(standin_torch.Tensor, "new_empty", return_value=pooled)
        with allocator as allocate, self.stream.capture() as replay:
            self.step()
        allocate.assert_called_once_with(pooled.shape, dtype=device_array.uint8)
        self.check_replays(self.step, replay)

    def test_so_does_one_for_which_there_is_no_other_memory(self):
        if not hasattr(hip(), "standin_hip_fail"):
            self.skipTest("only the stand-in fails on cue")
        hip().standin_hip_fail(b"hipMalloc", 1, OUT_OF_MEMORY)
        self.step()
        self.stream.synchronize()
        self.assertLess(self.step.error(), 1e-5)
        self.assertEqual([t.shape for t in standin_torch.allocations], [(self.workspace_bytes,)])

    def test_a_launch_that_fails_counts_as_a_change(self):
        if not hasattr(hip(), "standin_hip_fail"):
            self.skipTest("only the stand-in fails on cue")
        hip().standin_hip_fail(b"hipModuleLaunchKernel", 1, LAUNCH_FAILURE)
        self.assertRaises(rd.LaunchError, self.step)
        self.assertEqual(self.step.out.version, 1)

    def test_running_a_call_once_lets_it_be_captured(self):
        pooled = standin_torch.Tensor((self.workspace_bytes,), GPU, dtype=device_array.uint8)
        allocator = mock.patch.object(standin_torch.Tensor, "new_empty", return_value=pooled)
        from rocm_dispatch._torch_producer import TorchProducer

        context = ctypes.c_void_p()
        device_array.check(device_array.library.rocd_context_create(None, ctypes.byref(context)))
        setting = context.value, self.stream.handle.value, False
        nothing_prepared = mock.patch.object(TorchProducer, "begin", return_value=setting)
        self.step = Decoding(type("NotYetSeen", (standin_torch.Tensor,), {}))
        with allocator, nothing_prepared:
            with self.assertRaises(rd.NotPreparedError), self.stream.capture():
                self.step()
            self.step()
            self.stream.synchronize()
            self.step.out.write([0] * SIZE)
            with self.stream.capture() as replay:
                self.step()
        self.check_replays(self.step, replay)

    def test_a_tensor_among_other_arrays_needs_its_current_stream(self):
        a, b = DeviceArray((1, 1), GPU, [2]), standin_torch.Tensor((1, 1), GPU, [3])
        other = Stream(GPU)
        for options in ({}, {"stream": other.handle.value}):
            with self.assertRaisesRegex(rd.InvalidArgumentError, "b is PyTorch's"):
                rd.gemm(a, b, **options)
        out = rd.gemm(a, b, stream=self.stream.handle.value)
        self.stream.synchronize()
        self.assertEqual(out.read(), [6])

    def test_another_stream_is_refused(self):
        with self.assertRaisesRegex(rd.InvalidArgumentError, "use torch.cuda.stream"):
            self.step(stream=0)

    @mock.patch.object(standin_torch.version, "hip", None)
    def test_a_cuda_build_is_refused(self):
        with self.assertRaisesRegex(rd.UnsupportedError, "q is on an NVIDIA GPU"):
            self.step()


if __name__ == "__main__":
    if GPU < 0:
        print("there is no GPU")
        sys.exit(SKIPPED)
    standin_torch.install()
    unittest.main()
