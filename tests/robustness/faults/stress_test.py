"""Many threads at once. Its worth is in the build with ThreadSanitizer: tools/sanitize.sh."""

import unittest

from robustness.faults import machine

VENDORS = ("aotriton", "bitsandbytes", "magma", "rocblas")


class Stress(machine.TestCase):
    def test_every_result_is_right(self):
        self.machine_with(*VENDORS)
        calls = 1_000_000 if machine.FULL else 10_000
        result = self.run_long(machine.program("stress"), calls)
        self.assertEqual(result.stderr, "")
        served = dict(line.rsplit(" ", 1) for line in result.stdout.splitlines())
        self.assertGreaterEqual(sum(map(int, served.values())), calls)
        expected = {f"gpu:{n} {name}" for n in (0, 1) for name in (*VENDORS, "builtin-gpu")}
        self.assertEqual(set(served), expected | {"cpu builtin-cpu"})


if __name__ == "__main__":
    unittest.main()
