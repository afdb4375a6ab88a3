"""Stand-ins for AITER's code objects, and AOTriton's archives of them.

Each holds only what the stand-in HIP runtime looks at, and standin.cpp runs in its place.
"""

import io
import lzma
import struct
import sys
import zipfile
import zlib
from itertools import product
from pathlib import Path

ELF_FLAGS = {"gfx942": 0x54C, "gfx950": 0x54F}
FOLDERS = ("fmha_v3_fwd", "fmha_v3_bwd")


def paths(arch):
    rounding = "_rtne" if arch == "gfx942" else ""
    models = ("MI300/", "MI308/") if arch == "gfx942" else ("",)
    heads = ("128", "192x128" if arch == "gfx942" else "192_hd128")
    for model, head, mask, mode in product(models, heads, ("", "_causal"), ("", "_group")):
        yield f"fmha_v3_fwd/{model}fwd_hd{head}_bf16{mask}{rounding}{mode}.co"
    for mask, mode in product(("", "_causal", "_causal_br"), ("", "_group")):
        for head, padding in ((64, "pssk"), (128, "psskddv")):
            yield f"fmha_v3_bwd/bwd_hd{head}_fp16{mask}_a32_{padding}{mode}.co"
            yield f"fmha_v3_bwd/bwd_hd{head}_bf16{mask}_a32{rounding}_{padding}{mode}.co"


def code_object(arch, path):
    name = f"fmha_{Path(path).stem}"
    body = f"_ZN5aiter{len(name)}{name}E.kd\0a stand-in for {path}\0".encode()
    fields = (3, 224, 1, 0, 0, 64 + len(body), ELF_FLAGS[arch], 64, 56, 0, 64, 1, 0)
    header = b"\x7fELF\2\1\1\x40\4".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)
    return header + body + bytes(64)


def files(arch):
    return {path: code_object(arch, path) for path in paths(arch)}


def checksums():
    lines = (
        f"{arch}/{path} {zlib.crc32(code):08X}\n"
        for arch in ELF_FLAGS
        for path, code in files(arch).items()
    )
    return "; Stand-ins\n" + "".join(lines)


def aks2(members):
    directory = contents = b""
    for name, code in members.items():
        directory += struct.pack("<5I", 0, 0, len(contents), len(code), len(name) + 1)
        directory += name.encode() + b"\0"
        contents += code
    sizes = struct.pack("<3I", len(directory + contents), len(members), len(directory))
    return b"AKS2" + sizes + lzma.compress(directory + contents, preset=0)


def archives(arch):
    """An AKS2 file for each folder."""
    return {
        folder: aks2({path: code for path, code in files(arch).items() if path.startswith(folder)})
        for folder in FOLDERS
    }


def zipped(members, compression=zipfile.ZIP_STORED):
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w", compression) as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents, compression)
    return result.getvalue()


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def write_hsa(hsa):
    for arch in ELF_FLAGS:
        for path, code in files(arch).items():
            write(hsa / arch / path, code)
    write(hsa / "trusted.sfv", checksums().encode())
    return hsa


if __name__ == "__main__":
    write_hsa(Path(sys.argv[1]))
