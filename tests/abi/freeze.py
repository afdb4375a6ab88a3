"""Completes the newest folder of tests/abi/releases from the tree and its build."""

import hashlib
import os
import shutil
import sys

from abi.baseline import RELEASES, ROOT, public_symbols, record
from abi.headers import Headers
from abi.samples import WithSamples
from abi.surface import surface
from framework import harness


def lines(items):
    return "".join(f"{item}\n" for item in items)


def main():
    release = RELEASES[-1]
    sums = release / "SHA256SUMS"
    if sums.exists():
        sys.exit(f"{release} is frozen already; see docs/compatibility.md")
    shutil.copytree(ROOT / "include", release / "include", dirs_exist_ok=True)
    (release / "baseline.abi").write_text(record(Headers.read(release / "include")))
    symbols = public_symbols(harness.build_dir() / "lib/librocm_dispatch.so")
    (release / "symbols.txt").write_text(lines(sorted(symbols)))
    test = WithSamples()
    test.setUp()
    (release / "surface.txt").write_text(lines(sorted(surface(test))))
    test.doCleanups()

    # The command line's tests run every case file, so those serve as samples where they are.
    files = sorted([*release.rglob("*"), *ROOT.glob("tests/data/cases/*")])
    sums.write_text(
        lines(
            f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {os.path.relpath(path, release)}"
            for path in files
            if path.is_file()
        )
    )


if __name__ == "__main__":
    main()
