"""Copies Google Benchmark for the packages, so that it loads with the libstdc++ of GCC 11.

GCC 12 gave condition_variable::wait a new symbol version, so that a thread can be cancelled in it.
The benchmark cancels none. If nothing else needs that version, the copy asks for the older one.
"""

import re
import subprocess
import sys
from pathlib import Path

WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
NEWER, OLDER = b"GLIBCXX_3.4.30", b"GLIBCXX_3.4.11"


def elf_hash(name: bytes) -> bytes:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value.to_bytes(4, sys.byteorder)


def main(source: str, destination: str) -> None:
    content = Path(source).read_bytes()
    symbols = subprocess.check_output(["readelf", "-W", "--dyn-syms", source], text=True)
    if re.findall(rf"(\w+)@{NEWER.decode()}\b", symbols) == [WAIT]:
        for old, new in ((NEWER, OLDER), (elf_hash(NEWER), elf_hash(OLDER))):
            if content.count(old) != 1:
                sys.exit(f"{source}: cannot tell where it asks for {NEWER.decode()}")
            content = content.replace(old, new)
    Path(destination).write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
