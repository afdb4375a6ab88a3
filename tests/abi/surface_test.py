"""No command, flag, variable, reason code, JSON member or Python name of a release is lost."""

import unittest

from abi.baseline import RELEASES
from abi.samples import WithSamples
from abi.surface import surface

# Reasons whose cause is gone, so that nothing can give them.
RETIRED = {"reason mixed_wave_sizes"}


class Surface(WithSamples):
    def test_it_only_grows(self):
        today = surface(self)
        for release in RELEASES:
            released = set((release / "surface.txt").read_text().splitlines())
            self.assertEqual(sorted(released - today - RETIRED), [], f"{release.name} had these")


if __name__ == "__main__":
    unittest.main()
