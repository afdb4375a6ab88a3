"""The files that `./dev package` has just made, in the folder ROCD_DIST_DIR."""

import os
import sys
import unittest
from pathlib import Path

from installation import CC, CONSUMER, InstallationCase, served_by


def package(pattern):
    (path,) = Path(os.environ["ROCD_DIST_DIR"]).resolve().glob(pattern)
    return path


class Packages(InstallationCase):
    def assert_complete(self, prefix):
        for path in prefix.rglob("*"):
            self.assertIn(path.stat().st_mode & 0o777, (0o644, 0o755), path)
        self.assert_self_contained(prefix)
        self.assert_serves(self.consumer_by_find_package(prefix))
        self.assert_command_line_works(prefix / "bin/rocm-dispatch")

    def test_the_tarball(self):
        self.tool("tar", "xpf", package("*.tar.gz"))
        (unpacked,) = self.tmp.glob("rocm-dispatch-*")
        self.assert_complete(unpacked.rename(self.tmp / "moved elsewhere"))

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
