"""What one process finds out about a library, the next need not find out again."""

import os
import struct
import unittest

from libraries.blas.vendors import Vendors, fat_binary
from system.scenarios.support import GEMM, Scenario

LARGE = 1 << 20


def sealed(lines):
    checksum = 0xCBF29CE484222325
    for byte in lines:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return lines + b"checksum\t%016x\n" % checksum


class KeptInspections(Scenario):
    def setUp(self):
        super().setUp()
        self.vendors = Vendors(self.machine("gfx942", hip=6), ["gfx942"])
        (self.tmp / "store").mkdir()
        self.rocblas = self.vendors.rocblas()

    def install_large_magma(self, arch):
        """Points the fat binary's section header at a larger one, added to the end of the file."""
        path = self.vendors.magma()
        image = path.read_bytes()
        before = struct.pack("<2Q", image.index(b"__CLANG_OFFLOAD_BUNDLE__"), 4096)
        start, _, end = image.rpartition(before)
        after = struct.pack("<2Q", len(image), LARGE)
        path.write_bytes(start + after + end + fat_binary([arch], False).ljust(LARGE, b"\0"))

    def magma_verdict(self):
        reason = self.candidate(self.cli_json("explain", GEMM), "magma")["reason"]
        return reason and reason["code"]

    def kept(self):
        return list((self.tmp / "store/inspections").iterdir())

    def test_a_large_librarys_targets_are_kept_until_it_changes(self):
        self.install_large_magma("gfx942")
        self.assertIsNone(self.magma_verdict())
        (kept,) = (path for path in self.kept() if path.read_bytes())
        sound = kept.read_bytes()
        other = sound.replace(b"gfx942", b"gfx90a")
        kept.write_bytes(sealed(other.partition(b"checksum")[0]))
        self.assertEqual(self.magma_verdict(), "no_kernels_for_arch", "what is kept is used")
        kept.write_bytes(other)
        self.assertIsNone(self.magma_verdict(), "what is garbled is not")
        self.assertEqual(kept.read_bytes(), sound)
        self.install_large_magma("gfx90a")
        self.assertEqual(self.magma_verdict(), "no_kernels_for_arch")

    def test_symbols_are_checked_again_when_a_dependency_changes(self):
        self.vendors.magma()
        self.assertIsNone(self.magma_verdict())
        written = {path: path.stat().st_ino for path in self.kept()}
        self.assertIsNone(self.magma_verdict())
        self.assertEqual({path: path.stat().st_ino for path in self.kept()}, written)
        hipblas = self.rocblas.with_name("libhipblas.so.2")
        before = hipblas.stat()
        hipblas.write_bytes(hipblas.read_bytes().replace(b"hipblasDestroy", b"hipblasDestrox"))
        os.utime(hipblas, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assertEqual([self.magma_verdict() for _ in range(2)], ["missing_symbol"] * 2)


if __name__ == "__main__":
    unittest.main()
