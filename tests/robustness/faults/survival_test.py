"""The host outlives whatever state it calls the library in."""

import shutil
import unittest

from framework import harness

BUILD = harness.build_dir()
OUT_OF_MEMORY = 4
BUFFERINGS = (0, 1, 2)


class Survival(harness.TestCase):
    def setUp(self):
        super().setUp()
        (self.tmp / "store").mkdir()
        # So that there is something to write.
        self.env.update(ROCM_DISPATCH_LOG="trace", ROCM_DISPATCH_RECORD=str(self.tmp / "record"))

    def host(self, mode, number=0, status=0, **env):
        command = [BUILD / "tests/bin/survival", BUILD / "lib/librocm_dispatch.so.1", mode, number]
        return self.run_program(command, env=env, status=status).status

    def with_probed_kernels(self):
        """A copy of a built-in pack is probed, and its verdict is written."""
        pack = min((BUILD / "lib/rocm_dispatch").glob("*_cpu_*.so"), key=lambda p: len(p.name))
        self.env["ROCM_DISPATCH_LIB_PATH"] = shutil.copy(pack, self.tmp)

    def test_a_closed_standard_error_however_it_is_buffered(self):
        for buffering in BUFFERINGS:
            self.host("pipe", buffering)

    def test_a_limit_on_file_sizes(self):
        self.with_probed_kernels()
        for size in (0, 10):
            self.host("file-size", size)
        self.assertEqual((self.tmp / "record").read_text(), "")

    def test_cancellation_waits_until_the_call_is_over(self):
        self.host("cancel")
        self.with_probed_kernels()
        del self.env["ROCM_DISPATCH_SYSROOT"]
        self.host("cancel", ROCM_DISPATCH_PROVIDER="gemm=cblas")

    def test_a_fork_at_any_point_of_a_first_call(self):
        del self.env["ROCM_DISPATCH_SYSROOT"], self.env["ROCM_DISPATCH_LOG"]
        for provider in ("builtin-cpu", "cblas"):
            self.host("call", ROCM_DISPATCH_PROVIDER=provider)
            for microseconds in range(0, 2000, 170):
                self.host("fork", microseconds, ROCM_DISPATCH_PROVIDER=provider)

    def test_the_stated_stack_is_enough(self):
        self.host("stack", 32 << 10)
        self.with_probed_kernels()
        self.host("stack", 32 << 10, ROCM_DISPATCH_NUM_THREADS=1)

    def test_a_threads_first_call_with_the_heap_full(self):
        for spare in (0, 100, 3000, 5000, 20_000, 40_000, 100_000):
            with self.subTest(spare):
                self.host("heap", spare)

    def test_a_full_address_space_is_out_of_memory(self):
        statuses = {self.host("address-space", kib, status=None) for kib in range(0, 30_000, 300)}
        self.assertEqual(statuses, {0, OUT_OF_MEMORY})


if __name__ == "__main__":
    unittest.main()
