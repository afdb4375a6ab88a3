"""The package finds the right library and extension, and lets Python exit. It needs no NumPy."""

import os
import re
import shutil
import sys
import unittest
from pathlib import Path

from framework import harness

ROOT = Path(__file__).resolve().parents[3]
HEADER = ROOT / "include/rocm_dispatch/rocm_dispatch.h"
LIB = harness.build_dir() / "lib"
SONAME = "librocm_dispatch.so.1"
WHICH_LIBRARY = """
import rocm_dispatch
rocm_dispatch.devices()
print(next(line.split()[-1] for line in open("/proc/self/maps") if "librocm_dispatch.so" in line))
"""

# Some threads are in the library as Python exits, and some in its hooks.
EXIT_WHILE_BUSY = """
import ctypes, threading, time, rocm_dispatch as rd
from device_array import HOST, Tensor, new_capsule

class Square:
    def __init__(self, size):
        self.parts = (ctypes.c_float * size**2)(), (ctypes.c_int64 * 2)(size, size)
        self.tensor = Tensor(ctypes.addressof(self.parts[0]), HOST, 2, (2, 32, 1), self.parts[1])
    def __dlpack_device__(self):
        time.sleep(1e-4)
        return 1, 0
    def __dlpack__(self, stream):
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor", None)

def work(a, out):
    while True:
        rd.gemm(a, a, out=out, provider="builtin-cpu")
        started.set()

class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

started, ctypes.last = threading.Event(), SlowToGo()
for size in (1, 300):
    threading.Thread(target=work, args=(Square(size), Square(size)), daemon=True).start()
assert started.wait(60)
time.sleep(0.05)
"""


class Package(harness.TestCase):
    def compile(self, source, *flags):
        (self.tmp / "source.c").write_text(source)
        command = [os.environ.get("CC", "cc"), f"-I{ROOT}/include", "source.c", *flags]
        self.run_program(command, env={"PATH": os.environ["PATH"]})

    def python(self, code, status=0, **env):
        env.setdefault("PYTHONPATH", ROOT / "python")
        return self.run_program([sys.executable, "-B", "-c", code], env=env, status=status)

    def test_the_version_is_the_headers(self):
        numbers = re.findall(r"#define ROCD_VERSION_\w+ (\d+)", HEADER.read_text())
        code = "import rocm_dispatch; print(rocm_dispatch.__version__)"
        printed = self.python(code, ROCM_DISPATCH_LIBRARY=LIB).stdout
        self.assertEqual(printed.strip(), ".".join(numbers))

    def test_daemon_threads_in_a_call_do_not_abort_pythons_exit(self):
        path = f"{ROOT / 'python'}:{Path(__file__).parent}"
        result = self.python(EXIT_WHILE_BUSY, ROCM_DISPATCH_LIBRARY=LIB, PYTHONPATH=path)
        self.assertEqual(result.stderr, "")

    def checkout(self):
        package = self.tmp / "checkout/python/rocm_dispatch"
        shutil.copytree(ROOT / "python/rocm_dispatch", package)
        shutil.copytree(ROOT / "include", self.tmp / "checkout/include")
        shutil.copytree(
            LIB.parent / "python",
            self.tmp / "checkout/build/python",
            ignore=shutil.ignore_patterns("native"),
        )
        return package

    def test_a_checkout_that_is_not_built_says_so_unless_another_build_is_named(self):
        env = {"PYTHONPATH": self.checkout().parent}
        shutil.rmtree(self.tmp / "checkout/build")
        self.assertRegex(self.python(WHICH_LIBRARY, 1, **env).stderr, "lacks its extension")
        self.python(WHICH_LIBRARY, ROCM_DISPATCH_LIBRARY=LIB, **env)

    def test_it_imports_no_array_package_and_its_variable_draws_no_warning(self):
        code = f"{WHICH_LIBRARY}import sys; print({{'numpy', 'torch'}} & sys.modules.keys())"
        result = self.python(code, ROCM_DISPATCH_LIBRARY=LIB)
        self.assertEqual(result.stdout.split(), [str((LIB / SONAME).resolve()), "set()"])
        self.assertEqual(result.stderr, "")

    def test_the_order_of_the_search(self):
        package = self.checkout()
        env = {"PYTHONPATH": package.parent, "LD_LIBRARY_PATH": self.tmp / "system"}
        for folder in (self.tmp / "system", self.tmp / "checkout/build/lib", package / "lib"):
            folder.mkdir(parents=True)
            shutil.copy(LIB / SONAME, folder)
            self.assertEqual(self.python(WHICH_LIBRARY, **env).stdout, f"{folder / SONAME}\n")
        named = self.tmp / "system" / SONAME
        chosen = self.python(WHICH_LIBRARY, ROCM_DISPATCH_LIBRARY=named, **env).stdout
        self.assertEqual(chosen, f"{named}\n")

    def test_a_named_library_that_will_not_do_is_an_error(self):
        self.compile(
            'const char* rocd_version(void) { return "9.8.7"; }', "-shared", "-fPIC", "-oold"
        )
        env = {"PYTHONPATH": self.checkout().parent}
        for file, message in (("old", "has version 9.8.7, but"), ("absent", "No such file")):
            result = self.python(WHICH_LIBRARY, 1, ROCM_DISPATCH_LIBRARY=self.tmp / file, **env)
            self.assertRegex(result.stderr, rf"(?s)LibraryNotFoundError.*/{file}.*{message}")


if __name__ == "__main__":
    unittest.main()
