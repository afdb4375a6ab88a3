"""Runs the programs that belong to this package's library."""

import os
import signal
import site
import sys
from pathlib import Path

from ._library import prefixes


def main(name: str = "rocm-dispatch") -> None:
    programs = [prefix / "bin" / name for prefix in prefixes()]
    program = next((path for path in programs if path.exists()), None)
    if program is None:
        sys.exit(f"{name}: no program at {' or '.join(map(str, programs))}")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # It should find the same ROCm wheels as this Python does, activated or not.
    is_users = program.is_relative_to(Path(site.getusersitepackages()).resolve())
    environment = {"VIRTUAL_ENV": site.getuserbase() if is_users else sys.prefix}
    os.execve(program, [str(program), *sys.argv[1:]], os.environ | environment)


def bench() -> None:
    main("rocm_dispatch_bench")


if __name__ == "__main__":
    main()
