"""A test case with a scratch directory, a clean environment and the command line at hand."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .sysroot import Gpu, Sysroot, build_dir

INHERITED = ("ASAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS")
TIME_LIMIT_SECONDS = 300


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class TestCase(unittest.TestCase):
    """Programs get `self.env` and nothing else, and start on a machine with no GPU and no ROCm."""

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="rocd-")
        self.addCleanup(scratch.cleanup)
        self.tmp = Path(scratch.name).resolve()
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.env.update(PATH="", HOME=str(self.tmp), ROCM_DISPATCH_HOME=str(self.tmp / "store"))
        self.machine()

    def machine(self, *gpus: Gpu | str, hip: int | str | None = None, wsl: bool = False) -> Sysroot:
        """Makes up a new machine, on which the following commands run."""
        root = Sysroot(tempfile.mkdtemp(prefix="machine-", dir=self.tmp), gpus, hip=hip, wsl=wsl)
        self.env["ROCM_DISPATCH_SYSROOT"] = str(root)
        return root

    def run_program(
        self,
        command: Sequence[object],
        *,
        env: Mapping[str, object] | None = None,
        status: int | None = 0,
        time_limit: int = TIME_LIMIT_SECONDS,
    ) -> Result:
        """Runs with `env` added, and checks the exit status unless `status` is None."""
        words = [str(word) for word in command]
        process = subprocess.run(
            words,
            env=self.env | {name: str(value) for name, value in (env or {}).items()},
            cwd=self.tmp,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=time_limit,
            check=False,
        )
        if status is not None:
            transcript = f"{' '.join(words)}\n{process.stdout}{process.stderr}"
            self.assertEqual(process.returncode, status, transcript)
        return Result(process.returncode, process.stdout, process.stderr)

    def cli(
        self, *arguments: object, env: Mapping[str, object] | None = None, status: int | None = 0
    ) -> Result:
        program = build_dir() / "bin/rocm-dispatch"
        return self.run_program([program, *arguments], env=env, status=status)

    def cli_json(
        self, *arguments: object, env: Mapping[str, object] | None = None, status: int | None = 0
    ) -> Any:
        return self.cli(*arguments, "--json", env=env, status=status).json
