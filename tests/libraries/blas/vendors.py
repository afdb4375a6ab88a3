"""Installs the stand-ins for vendor libraries into a made-up machine.

Each is built once, for HIP 6 and with room for a fat binary. A copy is then given its archs, and
the SONAMEs of another HIP major.
"""

from __future__ import annotations

import argparse
import shutil
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from framework.harness import Sysroot, build_dir

SONAMES = {
    "libamdhip64": {5: 5, 6: 6, 7: 7},
    "librocblas": {5: 3, 6: 4, 7: 5},
    "libhipblas": {5: 1, 6: 2, 7: 3},
    "libhipblaslt": {5: 0, 6: 0, 7: 1},
}


def template(name: str) -> Path:
    (built,) = (build_dir() / "tests/vendors" / name).iterdir()
    return built


def fat_binary(archs: Sequence[str], compressed: bool) -> bytes:
    """An offload bundle whose code objects are one byte each."""
    ids = [b"host-x86_64-unknown-linux--"]
    ids += [f"hipv4-amdgcn-amd-amdhsa--{arch}".encode() for arch in archs]
    end = 32 + sum(24 + len(name) for name in ids)
    entries = b"".join(struct.pack("<3Q", end, 1, len(name)) + name for name in ids)
    bundle = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + entries + b"\0"
    if not compressed:
        return bundle
    packed = zlib.compress(bundle)
    return b"CCOB" + struct.pack("<2H2IQ", 2, 0, 24 + len(packed), len(bundle), 0) + packed


def fill(image: bytes, placeholder: bytes, content: bytes) -> bytes:
    start = image.find(placeholder)
    if start < 0:
        return image
    content = content.ljust(len(placeholder), b"\0")
    return image[:start] + content + image[start + len(content) :]


def give_release(library: Path, suffix: str) -> None:
    """Makes the SONAME a link to a file with more of the version in its name."""
    real = library.rename(f"{library}{suffix}")
    library.symlink_to(real.name)


@dataclass(frozen=True)
class Vendors:
    """Libraries in one folder, built for these archs and this HIP major."""

    root: Sysroot
    archs: Sequence[str]
    hip: int = 6
    folder: str = "opt/rocm/lib"
    compressed: bool = False
    compiler: str = ""  # The mark that bitsandbytes carries in its .comment section.

    def soname(self, stem: str) -> str:
        return f"{stem}.so.{SONAMES[stem][self.hip]}"

    def copy(self, name: str, file_name: str) -> Path:
        image = template(name).read_bytes()
        for stem, majors in SONAMES.items():
            image = image.replace(f"{stem}.so.{majors[6]}".encode(), self.soname(stem).encode())
        processors = " ".join(arch.partition(":")[0] for arch in self.archs)
        image = fill(image, b"<archs>", f" {processors} ".encode())
        image = fill(image, b"<compiler>", self.compiler.encode())
        image = fill(image, b"<fat binary>", fat_binary(self.archs, self.compressed))
        return self.root.write(f"{self.folder}/{file_name}", image)

    def tensile(self, directory: str, archs: Sequence[str] | None = None) -> Path:
        """Writes Tensile indexes into a directory relative to the folder."""
        for arch in self.archs if archs is None else archs:
            self.root.write(f"{self.folder}/{directory}/TensileLibrary_lazy_{arch}.dat", "index")
        return self.root / f"{self.folder}/{directory}"

    def rocblas(self, tensile: Sequence[str] | None = None, calls_hipblaslt: bool = False) -> Path:
        """With hipBLAS. `tensile` gives the archs with data, if not all."""
        self.tensile("rocblas/library", tensile)
        self.copy("hipblas", self.soname("libhipblas"))
        name = "rocblas_with_hipblaslt" if calls_hipblaslt else "rocblas"
        return self.copy(name, self.soname("librocblas"))

    def hipblaslt(self, tensile: Sequence[str] | None = None) -> Path:
        self.tensile("hipblaslt/library", tensile)
        return self.copy("hipblaslt", self.soname("libhipblaslt"))

    def magma(self, bits: int = 32) -> Path:
        """It needs `rocblas`."""
        return self.copy(f"magma{bits}", "libmagma.so")

    def bitsandbytes(self, release: str = "0.50.2", digits: str = "", package: bool = True) -> Path:
        """It needs `rocblas`. With `package`, a dist-info beside the folder tells the release."""
        _, minor, patch = (int(part) for part in release.split("."))
        line = min(minor * 100 + (2 if minor == 49 and patch >= 2 else 0), 5000)
        if package:
            self.root.write(f"{Path(self.folder).parent}/bitsandbytes-{release}.dist-info/METADATA")
        digits = digits or {5: "52", 6: "63", 7: "70"}[self.hip]
        return self.copy(f"bitsandbytes{line}", f"libbitsandbytes_rocm{digits}.so")


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes up a machine with every vendor library.")
    parser.add_argument("directory")
    parser.add_argument("gpus", nargs="+", metavar="ARCH")
    parser.add_argument("--hip", type=int, default=7)
    parser.add_argument("--magma", type=int, default=32, help="its integer width")
    parser.add_argument("--bitsandbytes", default="0.50.2", help="its release")
    parser.add_argument("--compressed", action="store_true", help="compress the fat binaries")
    options = parser.parse_args()
    shutil.rmtree(Path(options.directory) / "opt", ignore_errors=True)
    root = Sysroot(options.directory, options.gpus, hip=options.hip)
    vendors = Vendors(root, options.gpus, options.hip, compressed=options.compressed)
    give_release(vendors.rocblas(calls_hipblaslt=options.hip >= 7), f".0.{options.hip}0000")
    vendors.hipblaslt()
    vendors.magma(options.magma)
    vendors.bitsandbytes(options.bitsandbytes)


if __name__ == "__main__":
    main()
