"""Makes up a machine: a directory for ROCM_DISPATCH_SYSROOT with sysfs, device nodes and HIP."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

NODES = "sys/class/kfd/kfd/topology/nodes"
ROCM_LIB = "opt/rocm/lib"
SRAM_ECC_ACTIVE = 1 << 26


def build_dir() -> Path:
    default = Path(__file__).resolve().parents[3] / "build"
    return Path(os.environ.get("ROCD_BUILD_DIR", default)).resolve()


def has_kernels(arch: str) -> bool:
    """A build may leave a GPU out, and an older clang leaves out the newest."""
    return (build_dir() / f"lib/rocm_dispatch/rocm_dispatch_gpu_{arch}.hsaco").exists()


@dataclass(frozen=True)
class Gpu:
    """By default GPU n is at 0000:(n + 3):00.0, with render node 128 + n."""

    arch: str
    name: str = ""
    memory: int = 16 << 30
    compute_units: int = 8
    bus: int | None = None
    partition: int = 0
    unique_id: int | None = None
    sramecc: bool = True

    def properties(self, index: int) -> dict[str, int]:
        major = int(self.arch[3:-2])
        minor, stepping = (int(digit, 16) for digit in self.arch[-2:])
        wave, simds = (32, 2) if major >= 10 else (64, 4)
        return {
            "cpu_cores_count": 0,
            "simd_count": self.compute_units * simds,
            "simd_per_cu": simds,
            "wave_front_size": wave,
            "lds_size_in_kb": 64,
            "gfx_target_version": major * 10000 + minor * 100 + stepping,
            "vendor_id": 0x1002,
            "domain": 0,
            "location_id": (index + 3 if self.bus is None else self.bus) << 8 | self.partition,
            "drm_render_minor": 128 + index,
            "unique_id": (0xA0 + index) << 56 if self.unique_id is None else self.unique_id,
            "capability": SRAM_ECC_ACTIVE if self.sramecc and wave == 64 else 0,
        }


class Sysroot:
    """`root / "dev/kfd"` is a path within it, and `str(root)` the value for the variable."""

    def __init__(
        self,
        path: Path | str,
        gpus: Sequence[Gpu | str] = (),
        *,
        hip: int | str | None = None,
        wsl: bool = False,
    ) -> None:
        self.path = Path(path).resolve()
        for earlier in (NODES, "dev/dri"):
            shutil.rmtree(self / earlier, ignore_errors=True)
        (self / "sys/class").mkdir(parents=True, exist_ok=True)
        if wsl:
            self.write("dev/dxg")
            Sysroot(self / "windows", gpus)  # Only the stand-in HIP looks here.
        elif gpus:
            self._write_topology([Gpu(gpu) if isinstance(gpu, str) else gpu for gpu in gpus])
        if hip is not None:
            self.install_hip(hip)

    def __truediv__(self, relative: str) -> Path:
        return self.path / relative

    def __str__(self) -> str:
        return str(self.path)

    def write(self, relative: str, content: str | bytes = "") -> Path:
        target = self._vacate(relative)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return target

    def deny(self, device: str, error: str = "EACCES") -> None:
        """Makes a node such as "dev/kfd" fail to open with EACCES or EPERM, even for root."""
        self.write(device, error)

    def install(self, source: Path | str, folder: str = ROCM_LIB, name: str | None = None) -> Path:
        """Copies a file. A link would lead the loader back to the build tree."""
        target = self._vacate(f"{folder}/{name or Path(source).name}")
        shutil.copy(source, target)
        return target

    def install_hip(
        self, version: int | str, folder: str = ROCM_LIB, name: str | None = None
    ) -> Path:
        """Installs the stand-in HIP of a major (6) or a version ("7.14.0"), with its SONAME link.

        With `name`, such as a wheel's "libamdhip64.so", there is only that file.
        """
        major = str(version).partition(".")[0]
        soname = f"libamdhip64.so.{major}"
        built = (build_dir() / "tests/hip" / major / soname).resolve(strict=True)
        if name is not None:
            return self.install(built, folder, name)
        versioned = built.name if str(version) == major else f"libamdhip64.so.{version}"
        target = self.install(built, folder, versioned)
        self._vacate(f"{folder}/{soname}").symlink_to(target.name)
        return target

    def _vacate(self, relative: str) -> Path:
        target = self / relative
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        return target

    def _write_properties(self, folder: str, values: Mapping[str, int]) -> None:
        self.write(f"{folder}/properties", "".join(f"{k} {v}\n" for k, v in values.items()))

    def _write_topology(self, gpus: Sequence[Gpu]) -> None:
        self.write(f"{NODES}/0/gpu_id", "0\n")
        self._write_properties(f"{NODES}/0", {"cpu_cores_count": 8, "simd_count": 0})
        for index, gpu in enumerate(gpus):
            node = f"{NODES}/{index + 1}"
            self.write(f"{node}/gpu_id", f"{4000 + index}\n")
            self.write(f"{node}/name", f"{gpu.name or 'Made-up ' + gpu.arch}\n")
            self._write_properties(node, gpu.properties(index))
            bank = {"heap_type": 1, "size_in_bytes": gpu.memory}
            self._write_properties(f"{node}/mem_banks/0", bank)
            self.write(f"dev/dri/renderD{128 + index}")
        self.write("dev/kfd")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("gpus", nargs="*", metavar="ARCH", help="such as gfx942")
    parser.add_argument("--hip", help="install the stand-in HIP of this major or version")
    parser.add_argument("--wsl", action="store_true", help="/dev/dxg in place of the KFD driver")
    options = parser.parse_intermixed_args()
    Sysroot(options.directory, options.gpus, hip=options.hip, wsl=options.wsl)


if __name__ == "__main__":
    main()
