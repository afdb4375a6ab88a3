"""The made-up machine of these tests: two GPUs of different archs, and the vendors' stand-ins."""

import os
import shutil

from framework import harness
from libraries.blas.vendors import Vendors

ARCHS = ("gfx942", "gfx1100")

# ROCD_TEST_FULL=1 makes these tests take minutes, where they otherwise take seconds.
FULL = os.environ.get("ROCD_TEST_FULL") == "1"


def program(name):
    return harness.build_dir() / "tests/bin" / name


def install(root, provider):
    vendors = Vendors(root, ARCHS)
    if provider == "aotriton":
        prefix = harness.build_dir() / "tests/aotriton/0.13.0"
        shutil.copytree(prefix, root / "opt/rocm", symlinks=True, dirs_exist_ok=True)
    elif not provider.startswith("builtin"):
        vendors.rocblas()
        getattr(vendors, provider)()


class TestCase(harness.TestCase):
    def machine_with(self, *providers):
        if kernels := os.environ.get("STANDIN_HIP_HOST_KERNELS"):
            self.env["STANDIN_HIP_HOST_KERNELS"] = kernels
        root = self.machine(*ARCHS, hip=6)
        for provider in providers:
            install(root, provider)

    def run_long(self, *command, env=None):
        result = self.run_program(command, env=env, time_limit=3600 if FULL else 300)
        if FULL:
            print(*command[1:], "->", " ".join(result.stdout.splitlines()), flush=True)
        return result
