"""A fault at each allocation and each HIP call of a first dispatch, in turn. See sweep.cpp."""

import unittest

from robustness.faults import machine

OUT_OF_MEMORY, UNKNOWN = 2, 999

# A prime, so that it does not keep step with a loop.
EVERY_ALLOCATION = 1 if machine.FULL else 97


class Sweep(machine.TestCase):
    def sweep(self, kind, provider, probe="off"):
        self.machine_with(provider)
        # Every build of it has the leak checker. tools/sanitize.sh explains the option.
        env = {"ROCM_DISPATCH_PROBE": probe, "LSAN_OPTIONS": "intercept_tls_get_addr=0"}
        device = "cpu" if provider == "builtin-cpu" else "gpu"
        faults = {"allocation": EVERY_ALLOCATION, "exhaustion": EVERY_ALLOCATION * 7}
        if device == "gpu":
            faults |= {OUT_OF_MEMORY: 1, UNKNOWN: 1 if machine.FULL else 5}
        for fault, every in faults.items():
            with self.subTest(fault):
                command = (machine.program("sweep"), fault, every, kind, device, provider)
                counts = self.run_long(*command, env=env).json
                self.assertGreater(counts["statuses"], 0)

    def test_cpu(self):
        self.sweep("attention", "builtin-cpu")

    def test_builtin_gpu(self):
        self.sweep("attention", "builtin-gpu")

    def test_vendor_with_the_probe_off(self):
        self.sweep("attention", "aotriton")

    def test_vendor_with_a_cached_verdict(self):
        self.sweep("gemm", "rocblas", probe="auto")


if __name__ == "__main__":
    unittest.main()
