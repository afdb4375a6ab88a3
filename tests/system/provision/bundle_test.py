"""rocm_dispatch_bundle, from an installed package to a moved application."""

import os
import shutil
import unittest
from pathlib import Path

from fetch_case import PROGRAM
from framework import harness
from libraries.blas.vendors import Vendors
from prebuilts import ARCH, PrebuiltCase

CMAKE = os.environ.get("ROCD_CMAKE") or shutil.which("cmake")
APPLICATION = Path(__file__).with_name("application")


class Bundle(PrebuiltCase):
    def cmake(self, *arguments, status=0):
        return self.run_program(
            [CMAKE, *arguments], env={"PATH": os.environ["PATH"]}, status=status
        )

    def configure(self, *words, status=0):
        bundle = ";".join(str(word) for word in words)
        options = [f"-DCMAKE_PREFIX_PATH={self.tmp}/package", f"-DBUNDLE={bundle}"]
        return self.cmake("-S", APPLICATION, "-B", "build", *options, status=status)

    def install(self, *words):
        self.configure(*words)
        self.cmake("--build", "build")
        self.cmake("--install", "build", "--prefix", self.tmp / "installed")

    def assert_runs_from(self, tree, provider):
        product, *maps = self.run_program([tree / "bin/application"]).stdout.splitlines()
        self.assertEqual(product, f"7 10 15 22 by {provider}")
        ours = {line.split(maxsplit=5)[5] for line in maps if "/libroc" in line or "hip" in line}
        self.assertGreaterEqual(len(ours), 3)
        self.assertEqual([path for path in ours if not path.startswith(f"{tree}/")], [])

    def test_a_bundled_application_runs_wherever_it_is_moved(self):
        Vendors(self.machine(ARCH, hip=6), [ARCH]).rocblas()
        self.list_rocm()
        self.list_magma()
        self.cmake("--install", harness.build_dir(), "--prefix", self.tmp / "package")
        self.assertIn("needs LOCK_FILE", self.configure("ROCM_VERSION", "6.2.0", status=1).stderr)

        lock = self.tmp / "app.lock"
        wanted = ["rocm", "magma", "--os", "ubuntu_22.04", "--trust-first-download"]
        self.fetch_listed(*wanted, "--home", "authoring", "--write-lock", lock)
        self.install("LOCK_FILE", lock)
        self.assert_runs_from(self.tmp / "installed", "magma")

        # Installing over it leaves nothing of the first bundle, and downloads nothing twice.
        self.server.files.clear()
        catalogue = ["FETCH_OPTIONS", "--catalogue", self.tmp / "catalogue.json"]
        self.install("ROCM_VERSION", "6.2.0", "OS", "ubuntu_22.04", "OFFLINE", *catalogue)
        moved = (self.tmp / "installed").rename(self.tmp / "moved elsewhere")
        for folder in ("package", "build", "authoring"):
            shutil.rmtree(self.tmp / folder)
        self.assert_runs_from(moved, "rocblas")
        (home,) = moved.glob("lib*/rocm_dispatch")
        self.fetch("--verify", "rocm", "--home", home)

    def test_a_fetch_content_build_can_name_the_program_that_fetches(self):
        self.fetch(*self.sample(), "--write-lock", "app.lock")
        options = [
            f"-DROCM_DISPATCH_SOURCE={APPLICATION.parents[3]}",
            f"-DROCM_DISPATCH_FETCH_PROGRAM={PROGRAM}",
            f"-DBUNDLE=LOCK_FILE;{self.tmp}/app.lock",
        ]
        self.cmake("-S", APPLICATION, "-B", "build", "-G", "Unix Makefiles", *options)
        # Building would compile the whole project again.
        rules = (self.tmp / "build/CMakeFiles/rocm_dispatch_bundle.dir/build.make").read_text()
        self.assertIn(f"{PROGRAM} --locked", rules)


if __name__ == "__main__":
    unittest.main()
