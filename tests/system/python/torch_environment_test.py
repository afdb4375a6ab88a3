"""How ./dev finds the Python for the PyTorch tests, on a machine that has no python3 yet."""

import shutil
import sys
import unittest
from pathlib import Path

from framework import harness

SCRIPT = Path(__file__).resolve().parents[3] / "tools/python.sh"
# As ./dev calls it, with a stand-in for the package manager.
DEV = f"""
set -euo pipefail
shopt -s inherit_errexit
source '{SCRIPT}'
install_packages() {{ echo "installing $*"; [[ ! -e package ]] || cp package bin/python3; }}
python=$(torch_python)
echo "$python"
"""


class TorchPython(harness.TestCase):
    def setUp(self):
        super().setUp()
        for folder in ("bin", "tools", "build/python-torch"):
            (self.tmp / folder).mkdir(parents=True)
        for pins in ("tools/requirements-torch.txt", "build/python-torch/requirements.txt"):
            (self.tmp / pins).write_text("torch")
        for program in ("cmp", "cp"):
            (self.tmp / "bin" / program).symlink_to(shutil.which(program))

    def offer_python(self, version):
        pretend = f"import sys; sys.version_info = {version}"
        package = self.tmp / "package"
        package.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c \"{pretend}; $2\"\n")
        package.chmod(0o755)

    def dev(self, status=0):
        command = [shutil.which("bash"), "-c", DEV]
        return self.run_program(command, env={"PATH": self.tmp / "bin"}, status=status)

    def test_python_is_installed_before_its_version_is_judged(self):
        self.offer_python((3, 11))
        self.assertRegex(self.dev().stdout, r"\A/.*/build/python-torch/bin/python\n\Z")

    def test_an_old_python_leaves_pytorch_out_and_says_so(self):
        self.offer_python((3, 10))
        result = self.dev()
        self.assertEqual(result.stdout, "\n")
        self.assertIn("needs Python 3.11", result.stderr)

    def test_no_python_at_all_is_an_error(self):
        self.assertIn("python3", self.dev(status=127).stderr)


if __name__ == "__main__":
    unittest.main()
