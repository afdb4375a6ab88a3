"""Runs clang-tidy once on each source file or batch, however many targets compile it."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def sources_in(file: Path) -> tuple[Path, ...]:
    if file.parent.name != "Unity":
        return (file,)
    return tuple(Path(name).resolve() for name in re.findall(r'#include "(.*)"', file.read_text()))


def differs_by_instruction_set(file: Path) -> bool:
    return ROOT / "kernels/cpu" in file.parents and "\n#if" in file.read_text()


def write_database(build: Path) -> tuple[Path, list[Path]]:
    """Keeps each file's last command, or all of them where a CPU kernel's code depends on it."""
    commands = json.loads((build / "compile_commands.json").read_text())
    by_file = {Path(command["file"]).resolve(): command for command in commands}
    folder = build / "one-each"
    folder.mkdir(exist_ok=True)
    kept = [
        command
        for command in commands
        if by_file[file := Path(command["file"]).resolve()] is command
        or differs_by_instruction_set(file)
    ]
    (folder / "compile_commands.json").write_text(json.dumps(kept))
    by_sources = {sources_in(file): file for file in by_file}
    largest_first = sorted(by_sources, key=len, reverse=True)

    def is_ours(source: Path) -> bool:
        is_installed = "site-packages" in source.parts
        return ROOT in source.parents and build not in source.parents and not is_installed

    return folder, [by_sources[sources] for sources in largest_first if any(map(is_ours, sources))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="*", help="default: all")
    options = parser.parse_args()
    database, files = write_database(options.build.resolve())

    def passes(file: Path) -> bool:
        # The commands are GCC's, and carry flags that clang does not know.
        lenient = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
        command = [options.clang_tidy, "-p", str(database), "--quiet", str(file)]
        command += [f"--extra-arg={flag}" for flag in lenient]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, options.files or files))
    print(f"clang-tidy: {sum(results)} of {len(results)} files and batches are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
