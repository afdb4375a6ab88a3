"""Checks that hold for every installed copy, however it was packed."""

import os
import re
import subprocess
from pathlib import Path

from framework import harness
from libraries.blas.vendors import Vendors

ROOT = Path(__file__).resolve().parents[3]
CONSUMER = Path(__file__).with_name("consumer")
CMAKE = os.environ.get("ROCD_CMAKE", "cmake")
CC = os.environ.get("CC", "cc")
RUNTIMES = r"ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so\.\d+|librocm_dispatch\.so\.1"


def served_by(attention, gemm=None):
    return f"attention by {attention}\ngemm by {gemm or attention}\nnf4 by {attention}\n"


def readelf(*arguments):
    return subprocess.check_output(["readelf", "-W", *arguments], text=True)


def host_binaries(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
    files = [path for path in files if path.suffix not in (".hsaco", ".co")]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


class InstallationCase(harness.TestCase):
    def tool(self, *command, status=0, **env):
        """Runs a build tool, which needs the caller's environment."""
        return self.run_program(command, env=os.environ | env, status=status)

    def assert_self_contained(self, prefix):
        for path in prefix.rglob("*"):
            if path.suffix in (".cmake", ".pc"):
                self.assertNotRegex(path.read_text(), f"{ROOT}|{harness.build_dir()}", path)
        binaries = host_binaries(prefix)
        self.assertGreaterEqual(len(binaries), 4)
        shipped = {path.name for path in prefix.rglob("bench/*")}
        for path in binaries:
            dynamic = readelf("-d", path)
            for name in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic):
                self.assertRegex(
                    name, f"^({RUNTIMES})$" if name not in shipped else "^libbenchmark", path
                )
            for folder in re.findall(r"\(R\w*PATH\).*\[(.*)\]", dynamic):
                self.assertRegex(folder, r"^(\$ORIGIN[^:]*:?)+$", path)

    def assert_serves(self, consumer, **env):
        """On the CPU; then on a stand-in GPU, which takes the GPU kernels and the probe helper."""
        self.machine()
        self.assertEqual(self.run_program([consumer], env=env).stdout, served_by("builtin-cpu"))
        if harness.has_kernels("gfx942"):
            Vendors(self.machine("gfx942", hip=6), ["gfx942"]).rocblas()
            result = self.run_program([consumer], env=env)
            self.assertEqual(result.stdout, served_by("builtin-gpu", "rocblas"))
            self.assertEqual(result.stderr, "")

    def assert_command_line_works(self, program):
        self.machine()
        version = self.run_program([program, "--version"]).stdout
        self.assertRegex(version, r"^rocm-dispatch 1\.\d+\.\d+\n$")
        checked = self.run_program([program, "check"]).stdout
        self.assertIn("builtin-cpu", checked)
        self.assertNotIn("/../", checked)
        self.assertIn("--locked", self.run_program([program, "fetch", "--help"]).stdout)
        bench = [Path(program).with_name("rocm_dispatch_bench"), "--small", "--quick"]
        self.assertRegex(self.run_program(bench).stdout, r"dispatch/attention +nothing .* ns")

    def consumer_by_find_package(self, prefix):
        self.tool(CMAKE, "-S", CONSUMER, "-B", "consumer", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.tool(CMAKE, "--build", "consumer")
        return self.tmp / "consumer/consumer"
