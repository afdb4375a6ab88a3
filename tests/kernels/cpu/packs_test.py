"""What a CPU pack shows to the process that loads it."""

import re
import subprocess
import unittest

from framework import harness


def binutil(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def symbols(pack, which):
    lines = binutil("nm", "-D", which, pack).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


class PacksTest(unittest.TestCase):
    def setUp(self):
        folder = harness.build_dir() / "lib/rocm_dispatch"
        self.packs = sorted(folder.glob("librocm_dispatch_cpu_*.so"))
        self.assertTrue(self.packs)

    def test_one_symbol_is_exported(self):
        for pack in self.packs:
            self.assertEqual(symbols(pack, "--defined-only"), {"rocd_provider_v1"}, pack)

    def test_nothing_allocates_starts_threads_or_needs_highway(self):
        unwanted = re.compile(r"alloc|mmap|^_Zn[wa]|pthread|hwy|atexit|guard_acquire")
        for pack in self.packs:
            found = list(filter(unwanted.search, symbols(pack, "--undefined-only")))
            self.assertEqual(found, [], pack)

    def test_no_static_constructor_runs(self):
        for pack in self.packs:
            self.assertNotIn("_GLOBAL__sub_I", binutil("nm", pack), pack)


if __name__ == "__main__":
    unittest.main()
