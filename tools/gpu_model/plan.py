"""Saves the planner's launches for one GPU. An unchanged file keeps its time."""

import subprocess
import sys
from pathlib import Path

from .hardware import GPUS


def main(target: str, family: str, planner: str, output: str) -> None:
    gpu, path = GPUS[target], Path(output)
    command = [planner, family, str(gpu.lanes), str(gpu.compute_units)]
    launches = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    if not path.exists() or path.read_bytes() != launches:
        path.write_bytes(launches)


if __name__ == "__main__":
    main(*sys.argv[1:])
