"""Input costs in proportion to its size, and what is over a limit is refused unread."""

import json
import shutil
import unittest

from case_files import frame
from framework import harness

PROGRAM = harness.build_dir() / "bin/rocm-dispatch"
SANITIZED = "asan" in harness.build_dir().name


class Limits(harness.TestCase):
    def limited(self, *arguments, status):
        """Quadratic work would take ten times this much of the CPU, however busy the machine."""
        limits = ["--cpu=20"] if SANITIZED else ["--cpu=3", "--as=1000000000"]
        command = [shutil.which("prlimit"), *limits, PROGRAM, *arguments]
        return self.run_program(command, status=status).stderr

    def test_a_wide_object(self):
        wide = {f"{i:05}": 0 for i in range(90_000)}
        header = json.dumps({"__metadata__": {"op": wide}}, separators=(",", ":"))
        (self.tmp / "case").write_bytes(frame(header.encode()))
        self.assertIn("expected a string", self.limited("run", "case", status=2))

        self.cli("doctor", "--snapshot", "snapshot")
        snapshot = json.loads((self.tmp / "snapshot").read_text())
        (self.tmp / "snapshot").write_text(json.dumps(snapshot | {"more": wide}))
        self.limited("info", "--replay", "snapshot", status=0)

    def test_a_huge_file_is_judged_by_its_start(self):
        for start, words in (
            ((1 << 30).to_bytes(8, "little"), "limit 1048576"),
            (frame(b"nonsense"), "not valid JSON"),
            (frame({"__metadata__": {"op": "gemm"}}), "cover 0 bytes"),
            (b'{"kind":"rocm-dispatch problem"', "limit"),
        ):
            with (self.tmp / "huge").open("wb") as file:
                file.write(start)
                file.truncate(3 << 30)
            for command in ("run", "explain", "tune"):
                self.assertIn(words, self.limited(command, "huge", status=2))

    def test_a_long_lock_file(self):
        archive = {"url": "file:///absent.tar", "sha256": "0" * 64}
        packages = [{"name": "p", "version": str(i), "archives": [archive]} for i in range(10_000)]
        (self.tmp / "lock").write_text(json.dumps({"lock_version": 1, "packages": packages}))
        self.limited("fetch", "--locked", "lock", "--offline", "--dry-run", status=0)


if __name__ == "__main__":
    unittest.main()
