"""How kernels/gpu chooses its compiler and targets, with a script standing in for clang."""

import subprocess
import tempfile
import unittest
from pathlib import Path

KERNELS = Path(__file__).resolve().parents[3] / "kernels/gpu"
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(kernels NONE)
set(ROCD_KERNEL_DIR ${{PROJECT_BINARY_DIR}}/lib)
set(ROCD_KERNEL_INSTALL_DIR lib)
add_custom_target(rocd_kernels)
# From here on, programs are found in bin and nowhere else.
set(CMAKE_FIND_ROOT_PATH ${{PROJECT_SOURCE_DIR}})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)
set(CMAKE_PROGRAM_PATH /bin)
add_subdirectory("{KERNELS}" kernels)
"""


class Configure(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)
        (self.root / "bin").mkdir()
        (self.root / "CMakeLists.txt").write_text(PROJECT)

    def install_clang(self, name, *targets, lacks="-no-such-option"):
        """With no targets, it fails whatever it is asked."""
        script = self.root / "bin" / name
        body = "printf '\\t%s\\n' " + " ".join(targets) if targets else "exit 1"
        script.write_text(f'#!/bin/sh\ncase "$*" in *{lacks}*) exit 1;; esac\n{body}\n')
        script.chmod(0o755)
        return script

    def configure(self, *options, status=0):
        command = ["cmake", "-S", self.root, "-B", self.root / "build", *options]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(process.returncode, status, process.stderr)
        return process.stdout + " ".join(process.stderr.split())

    def test_without_a_capable_clang_it_warns_and_goes_on(self):
        self.install_clang("clang++")
        output = self.configure()
        self.assertIn("they need clang and lld, version 19 or later", output)
        self.assertIn("Built-in GPU kernels for: \n", output)

    def test_the_newest_capable_clang_builds_the_targets_that_it_knows(self):
        self.install_clang("clang++-23")
        self.install_clang("clang++-20", "gfx942", "gfx1100")
        self.install_clang("clang++-19", "gfx942")
        output = self.configure()
        self.assertIn("Built-in GPU kernels for: gfx942 gfx1100\n", output)
        self.assertRegex(output, r"Skipping GPU target gfx950: \S*clang\+\+-20 does not know it")

    def test_a_newer_clang_takes_over_unless_one_was_named(self):
        self.install_clang("clang++-19", "gfx942")
        self.assertIn("kernels for: gfx942\n", self.configure())
        self.install_clang("clang++-22", "gfx942", "gfx950")
        self.assertIn("kernels for: gfx942 gfx950\n", self.configure())
        self.configure("-DROCM_DISPATCH_GPU_COMPILER=clang++-19")
        self.assertIn("kernels for: gfx942\n", self.configure())

    def test_the_list_may_be_typed_loosely(self):
        self.install_clang("clang++", "gfx90a", "gfx1030", "gfx1100", "gfx803")
        output = self.configure("-DROCM_DISPATCH_GPU_TARGETS=GFX1100, gfx90a:xnack-;gfx1100,gfx803")
        self.assertIn("Built-in GPU kernels for: gfx1100 gfx90a\n", output)
        self.assertIn("Skipping GPU target gfx803: the kernels are written for gfx900", output)

    def test_a_clang_that_omits_the_waits_of_rdna_4_does_not_build_for_it(self):
        self.install_clang("clang++", "gfx1100", "gfx1201")
        self.assertIn("Built-in GPU kernels for: gfx1100 gfx1201\n", self.configure())
        self.install_clang("clang++", "gfx1100", "gfx1201", lacks="-amdgpu-sgpr-hazard-wait")
        output = self.configure()
        self.assertIn("hardware hazard of RDNA 4", output)
        self.assertIn("Built-in GPU kernels for: gfx1100\n", output)
        self.assertNotIn("hazard", self.configure("-DROCM_DISPATCH_GPU_TARGETS=gfx1100"))

    def test_an_empty_list_needs_no_clang(self):
        self.assertNotIn("Warning", self.configure("-DROCM_DISPATCH_GPU_TARGETS="))

    def test_a_compiler_that_was_asked_for_must_work(self):
        option = f"-DROCM_DISPATCH_GPU_COMPILER={self.install_clang('old-clang')}"
        self.assertIn("cannot build AMD GPU code", self.configure(option, status=1))


if __name__ == "__main__":
    unittest.main()
