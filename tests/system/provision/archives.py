"""Makes archives in memory. Members map a path to bytes, a Link, or a ready TarInfo."""

import bz2
import gzip
import io
import lzma
import os
import struct
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Link:
    target: str
    hard: bool = False


def zstd(data):
    """A frame of stored blocks: Python has no compressor for it."""
    size = 1 << 16
    frame = b"\x28\xb5\x2f\xfd\x00\x38"
    for at in range(0, len(data), size):
        block = data[at : at + size]
        frame += struct.pack("<I", len(block) << 3 | (at + size >= len(data)))[:3] + block
    return frame


COMPRESSORS = {
    "gz": lambda data: gzip.compress(data, 1, mtime=0),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": zstd,
}


def tar(members, compression="gz"):
    """`members` is a dict, or a list of pairs if a path repeats."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for path, content in members.items() if isinstance(members, dict) else members:
            info = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo()
            info.name = path
            data = content if isinstance(content, bytes) else b""
            info.size = len(data)
            if isinstance(content, Link):
                info.type = tarfile.LNKTYPE if content.hard else tarfile.SYMTYPE
                info.linkname = content.target
            archive.addfile(info, io.BytesIO(data))
    return COMPRESSORS[compression](buffer.getvalue())


def wheel(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in members.items():
            info = zipfile.ZipInfo(path)
            if isinstance(content, Link):
                info.external_attr = 0o120777 << 16
                content = content.target
            archive.writestr(info, content, compression)
    return buffer.getvalue()


def deb(members, compression="xz"):
    payload = {f"./{path}": content for path, content in members.items()}
    parts = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar({"./postinst": b"exit 1\n"}),
        f"data.tar.{compression}": tar(payload, compression),
    }
    result = b"!<arch>\n"
    for name, data in parts.items():
        header = f"{name:<16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n"
        result += header.encode() + data + b"\n" * (len(data) % 2)
    return result


def conda(members):
    parts = {
        "metadata.json": b'{"conda_pkg_format_version": 2}',
        "info-x-1-0.tar.zst": tar({"info/index.json": b"{}"}, "zst"),
        "pkg-x-1-0.tar.zst": tar(members, "zst"),
    }
    return wheel(parts, zipfile.ZIP_STORED)


def members_of(folder):
    """The files and links under a folder."""
    return {
        str(path.relative_to(folder)): Link(os.readlink(path))
        if path.is_symlink()
        else path.read_bytes()
        for path in sorted(Path(folder).rglob("*"))
        if path.is_symlink() or not path.is_dir()
    }
