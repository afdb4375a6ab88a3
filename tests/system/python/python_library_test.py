"""The package agrees with the C header, and finds the right library. It needs no NumPy."""

import ctypes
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

sys.path.insert(0, str(ROOT / "python"))
from rocm_dispatch import __version__, _abi


def layout_conditions(name, struct):
    for field, kind in struct._fields_:
        yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
        yield f"sizeof((({name}*)0)->{field}) == {ctypes.sizeof(kind)}"
        is_real = kind in (ctypes.c_float, ctypes.c_double)
        yield f"_Generic((({name}*)0)->{field}, float: 1, double: 1, default: 0) == {is_real:d}"


class Package(harness.TestCase):
    def compile(self, source, *flags):
        (self.tmp / "source.c").write_text(source)
        command = [os.environ.get("CC", "cc"), f"-I{ROOT}/include", "source.c", *flags]
        self.run_program(command, env={"PATH": os.environ["PATH"]})

    def python(self, code, status=0, **env):
        env.setdefault("PYTHONPATH", ROOT / "python")
        return self.run_program([sys.executable, "-B", "-c", code], env=env, status=status)

    def test_structs_and_constants_are_the_headers(self):
        conditions = []
        for name, value in vars(_abi).items():
            if name.startswith("ROCD_"):
                conditions.append(f"{name} == {value}")
            elif name.startswith("rocd_"):
                conditions.append(f"sizeof({name}) == {ctypes.sizeof(value)}")
                conditions += layout_conditions(name, value)
        self.assertGreater(len(conditions), 300)
        lines = [f'_Static_assert({condition}, "{condition}");' for condition in conditions]
        includes = ["#include <stddef.h>", f'#include "{HEADER}"']
        self.compile("\n".join(includes + lines), "-std=c11", "-fsyntax-only")

    def test_prototypes_are_the_headers(self):
        kinds = {"int32_t": ctypes.c_int32, "uint64_t": ctypes.c_uint64, "void": None}
        kinds |= {"rocd_op": ctypes.c_int32, "rocd_status": ctypes.c_int32}
        kinds |= {"rocd_device": _abi.rocd_device, "rocd_parallel_for_fn": ctypes.c_void_p}
        for name, declared in _abi.FUNCTIONS.items():
            found = re.search(rf"ROCD_API ([^(\n]*) {name}\(([^)]*)\)", HEADER.read_text())
            wanted = [ctypes.c_char_p if found[1] == "const char*" else kinds[found[1]]]
            for parameter in found[2].split(",") if found[2] != "void" else []:
                wanted.append(ctypes.c_void_p if "*" in parameter else kinds[parameter.split()[0]])
            self.assertEqual(list(declared), wanted, name)

    def test_the_version_is_the_headers(self):
        numbers = re.findall(r"#define ROCD_VERSION_\w+ (\d+)", HEADER.read_text())
        self.assertEqual(__version__, ".".join(numbers))

    def test_it_imports_no_array_package_and_its_variable_draws_no_warning(self):
        code = f"{WHICH_LIBRARY}import sys; print({{'numpy', 'torch'}} & sys.modules.keys())"
        result = self.python(code, ROCM_DISPATCH_LIBRARY=LIB)
        self.assertEqual(result.stdout.split(), [str((LIB / SONAME).resolve()), "set()"])
        self.assertEqual(result.stderr, "")

    def test_the_order_of_the_search(self):
        package = self.tmp / "checkout/python/rocm_dispatch"
        shutil.copytree(ROOT / "python/rocm_dispatch", package)
        shutil.copytree(ROOT / "include", self.tmp / "checkout/include")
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
        for file, message in (("old", "has version 9.8.7, but"), ("absent", "No such file")):
            result = self.python(WHICH_LIBRARY, status=1, ROCM_DISPATCH_LIBRARY=self.tmp / file)
            self.assertRegex(result.stderr, rf"(?s)LibraryNotFoundError.*/{file}.*{message}")


if __name__ == "__main__":
    unittest.main()
