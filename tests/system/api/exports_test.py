"""What the binaries need from, and add to, the process that loads them."""

import re
import subprocess
import unittest
from pathlib import Path

from framework import harness

LIB = harness.build_dir() / "lib"
LIBRARY = LIB / "librocm_dispatch.so"
HEADER = Path(__file__).resolve().parents[3] / "include/rocm_dispatch/rocm_dispatch.h"
RUNTIMES = r"ld-linux.*|lib(c|m|dl|pthread|gcc_s|stdc\+\+|asan|tsan|ubsan)\.so\.\d+"


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def exports(path):
    """Without their versions, which tests/abi checks."""
    lines = output("nm", "-D", "--defined-only", "--without-symbol-versions", path).splitlines()
    return {name for _, kind, name in map(str.split, lines) if kind != "A"}


def needed(path):
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", output("readelf", "-d", path))
    return {name for name in names if not re.fullmatch(RUNTIMES, name)}


class Exports(unittest.TestCase):
    def test_the_library_exports_its_header_and_its_private_entries(self):
        declared = set(
            re.findall(r"^ROCD_API [^(]*\b(rocd_\w+)\(", HEADER.read_text(), re.MULTILINE)
        )
        private = ("format_name", "weight_format_name", "serve_probe", "openmp_parallel_for")
        self.assertEqual(exports(LIBRARY), declared | {f"rocd_{name}" for name in private})

    def test_the_library_needs_nothing_of_rocm(self):
        self.assertLessEqual(needed(LIBRARY), {"libz.so.1", "libzstd.so.1", "liblzma.so.5"})
        self.assertIn("[librocm_dispatch.so.1]", output("readelf", "-d", LIBRARY))

    def test_each_kernel_pack_exports_one_symbol(self):
        packs = list(LIB.glob("rocm_dispatch/*.so"))
        self.assertTrue(packs)
        for pack in packs:
            self.assertEqual((exports(pack), needed(pack)), ({"rocd_provider_v1"}, set()))


if __name__ == "__main__":
    unittest.main()
