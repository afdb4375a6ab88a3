"""Makes up the benchmark's machine: 8 GPUs, and 5 stand-in libraries in each of 2 ROCm releases."""

import shutil
import sys

from framework.harness import Sysroot
from libraries.blas.vendors import Vendors
from system.scenarios.support import install_aotriton


def main(directory: str) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    root = Sysroot(directory, ["gfx942"] * 8)
    (root / "home").mkdir()
    for prefix in ("opt/rocm-6.4", "opt/rocm-6.3"):
        root.install_hip(6, f"{prefix}/lib")
        vendors = Vendors(
            root, ["gfx90a", "gfx942", "gfx1100"], 6, f"{prefix}/lib", compressed=True
        )
        vendors.rocblas()
        vendors.hipblaslt()
        vendors.magma()
        vendors.bitsandbytes()
        install_aotriton(root, "0.13.0", prefix)


if __name__ == "__main__":
    main(sys.argv[1])
