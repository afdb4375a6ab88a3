"""The files that `./dev package` has just made, in the folder ROCD_DIST_DIR."""

import os
import re
import sys
import unittest
from pathlib import Path

from framework import harness
from installation import CC, CONSUMER, InstallationCase, host_binaries, readelf, served_by

IS_PORTABLE = bool(os.environ.get("ROCD_DIST_GLIBC"))
# Those of manylinux_2_28.
FLOORS = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}


def package(pattern):
    (path,) = Path(os.environ["ROCD_DIST_DIR"]).resolve().glob(pattern)
    return path


class Packages(InstallationCase):
    def unpacked_tarball(self):
        self.tool("tar", "xpf", package("*.tar.gz"))
        (unpacked,) = self.tmp.glob("rocm-dispatch-*")
        return unpacked.rename(self.tmp / "moved elsewhere")

    def assert_complete(self, prefix):
        for path in prefix.rglob("*"):
            self.assertIn(path.stat().st_mode & 0o777, (0o644, 0o755), path)
        self.assert_self_contained(prefix)
        self.assert_serves(self.consumer_by_find_package(prefix))
        self.assert_command_line_works(prefix / "bin/rocm-dispatch")

    def test_the_tarball(self):
        self.assert_complete(self.unpacked_tarball())

    def test_the_packed_library_passes_the_operation_suite(self):
        lib = self.unpacked_tarball() / "lib"
        suite = [harness.build_dir() / "tests/bin/operation_tests", "--gtest_brief=1"]
        env = {"LD_LIBRARY_PATH": lib}
        self.assertIn(str(lib), self.tool("ldd", suite[0], **env).stdout)
        result = self.run_program([*suite, "--provider=builtin-cpu", "--device=cpu"], env=env)
        self.assertRegex(result.stdout, r"PASSED  \] \d\d+ tests")

    @unittest.skipUnless(IS_PORTABLE, "they were built with this machine's toolchain")
    def test_they_need_only_glibc_2_28(self):
        self.assertIn("manylinux_2_28_", package("*.whl").name)
        prefix = self.unpacked_tarball()
        for path in host_binaries(prefix):
            for runtime, version in re.findall(r"Name: ([A-Z]+)_([\d.]+)", readelf("-V", path)):
                numbers = tuple(map(int, version.split(".")))
                self.assertLessEqual(numbers, FLOORS.get(runtime, numbers), f"{path} {runtime}")

        tools = harness.build_dir() / "portable-tools"
        (glibc,) = tools.glob("toolchain/*/sysroot/lib64")
        old = [glibc / "ld-2.28.so", "--library-path", f"{glibc}:{tools}/runtime/lib"]
        old[-1] += f":{tools}/toolchain/lib"  # For libgcc_s.
        self.machine()
        checked = self.run_program([*old, prefix / "bin/rocm-dispatch", "check"])
        self.assertIn("builtin-cpu", checked.stdout)

    def test_the_deb(self):
        self.tool("dpkg-deb", "--extract", package("*.deb"), "root")
        self.assert_complete(self.tmp / "root/usr")
        depends = self.tool("dpkg-deb", "--field", package("*.deb"), "Depends").stdout
        names = {entry.split()[0] for entry in depends.split(",")}
        self.assertEqual(names, {"libc6", "libgcc-s1", "libstdc++6"})

    def test_the_wheel(self):
        venv = self.tmp / "venv"
        self.tool(sys.executable, "-m", "venv", "--without-pip", venv)
        pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
        self.tool(*pip, "install", "--no-compile", package("*.whl"), "numpy", PYTHONPATH="")
        result = self.run_program([venv / "bin/python", CONSUMER / "main.py"])
        self.assertEqual(result.stdout, served_by("builtin-cpu"))
        self.assert_command_line_works(venv / "bin/rocm-dispatch")

        (prefix,) = venv.glob("lib/*/site-packages/rocm_dispatch")
        self.assert_self_contained(prefix)
        (library,) = prefix.glob("lib/librocm_dispatch*")
        flags = [f"-I{CONSUMER.parents[3]}/include", f"-Wl,-rpath,{library.parent}"]
        self.tool(CC, CONSUMER / "main.c", library, *flags)
        self.assert_serves(self.tmp / "a.out")


if __name__ == "__main__":
    unittest.main()
