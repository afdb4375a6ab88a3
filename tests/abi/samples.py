"""What 1.0 stored, on a made-up machine with stand-in libraries."""

import shutil

from abi.baseline import RELEASES
from framework import harness

STORED = RELEASES[0] / "stored"
SNAPSHOT = STORED / "snapshot.json"
# The addresses in the samples lead nowhere, and none is tried.
FROM_MIRROR = ("--offline", "--mirror", STORED / "mirror")


class WithSamples(harness.TestCase):
    """ROCM_DISPATCH_HOME is a copy of the samples' home."""

    def setUp(self):
        super().setUp()
        self.home = shutil.copytree(STORED / "home", self.tmp / "home", symlinks=True)
        self.env["ROCM_DISPATCH_HOME"] = str(self.home)
