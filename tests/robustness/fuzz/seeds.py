"""Writes valid inputs for each fuzz target: seeds.py OUT_FOLDER SHARED_OBJECT..."""

import json
import math
import struct
import sys
import zlib
from pathlib import Path

from framework.harness import Gpu
from libraries.aiter import aiter_files

CASES = Path(__file__).resolve().parents[2] / "data/cases"
FAT_BINARY_MARKER = b"BUNDLES GO HERE"
ZLIB, ZSTD = 0, 1
LIBRARIES = {
    "": "1.0.0",
    "aiter": "0.0.0",
    "aotriton": "0.11.2",
    "bitsandbytes": "0.49.2",
    "builtin-gpu": "0.1.0",
    "hipblaslt": "1.0.0",
    "magma": "2.9.0",
    "rocblas": "4.3.0",
}


def topology(*archs):
    first, second = (
        "".join(f"{key} {value}\n" for key, value in Gpu(arch).properties(index).items())
        for index, arch in enumerate(archs)
    )
    cpu, bank = "cpu_cores_count 8\nsimd_count 0\n", "heap_type 1\nsize_in_bytes 1024\n"
    return f"{cpu}\f{first}\fA name\f{bank}\f{second}"


def plain_bundle(*targets):
    ids = [b"host-x86_64-unknown-linux-gnu-"] + [b"hipv4-amdgcn-amd-amdhsa--" + t for t in targets]
    code_at = 32 + sum(24 + len(name) for name in ids)
    entries = (struct.pack("<3Q", code_at, 4, len(name)) + name for name in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + b"".join(entries) + b"code"


def zstd_frame(data):
    """One stored block, as Python has no zstd of its own."""
    block_header = struct.pack("<I", len(data) << 3 | 1)[:3]
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)) + block_header + data


def compressed_bundle(plain, version, method):
    payload = zlib.compress(plain) if method == ZLIB else zstd_frame(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<2I", 24 + len(payload), len(plain)),
        3: struct.pack("<2Q", 32 + len(payload), len(plain)),
    }
    return b"CCOB" + struct.pack("<2H", version, method) + sizes[version] + bytes(8) + payload


def bundles():
    plain = plain_bundle(b"gfx90a:xnack+", b"gfx11-generic")
    packed = [compressed_bundle(plain, v, m) for v in (1, 2, 3) for m in (ZLIB, ZSTD)]
    return [plain, *packed, packed[0] + bytes(9) + plain_bundle(b"gfx942")]


def elf_files(paths):
    bundle = plain_bundle(b"gfx942")
    for path in paths:
        library = bytearray(Path(path).read_bytes())
        at = library.index(FAT_BINARY_MARKER)
        library[at : at + len(bundle)] = bundle
        yield bytes(library)
        struct.pack_into("<H", library, 18, 224)  # EM_AMDGPU
        struct.pack_into("<I", library, 48, 0x54C)  # gfx942
        yield bytes(library)


def small_case(content):
    """The same header with tiny tensors, so that mutations land in the header."""
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    end = 0
    for name, tensor in header.items():
        if name != "__metadata__":
            first, last = tensor["data_offsets"]
            width = (last - first) // math.prod(tensor["shape"])
            tensor["shape"] = [min(size, 2) for size in tensor["shape"]]
            start, end = end, end + width * math.prod(tensor["shape"])
            tensor["data_offsets"] = [start, end]
    text = compact(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(end)


def case_files():
    for path in sorted(CASES.glob("*.safetensors")):
        content = path.read_bytes()
        # Here the shapes depend on each other, on the metadata or on the values.
        interlocked = b'"format"' in content or b"cu_seqlens" in content
        yield content if interlocked else small_case(content)


def compact(document):
    return json.dumps(document, separators=(",", ":"))


def tuning():
    contender = {"provider": "rocblas", "path": "/opt/rocm/lib/a.so", "fingerprint": 2}
    contender |= {"variant": 1, "variant_name": "wide", "samples": 3}
    contender |= {"median_ns": 5, "low_ns": 4, "high_ns": 6}
    result = {"key": 1, "class": "gemm f32", "problem": "gemm", "file": "", "winner": 0}
    return result | {"contenders": [contender]}


def record(op, options, **shapes):
    def tensor(name, shape):
        dtype = (
            "i32" if "seqlens" in name or "table" in name else "u8" if name == "packed" else "f32"
        )
        strides = [math.prod(shape[d + 1 :]) for d in range(len(shape))]
        return {"dtype": dtype, "shape": shape, "strides": strides}

    tensors = {name: tensor(name, shape) for name, shape in shapes.items()}
    heading = {"kind": "rocm-dispatch problem", "format": 1, "op": op}
    return compact(heading | {"tensors": tensors, "options": options})


def records():
    head, pages = [1, 1, 5, 2], [3, 1, 4, 2]
    packed = {"q": head, "out": head, "cu_seqlens_q": [3]}
    bounds = {"max_seqlen_q": 3, "max_seqlen_k": 4, "window_left": 1}
    yield record("attention_forward", bounds, **packed, k=head, v=head, cu_seqlens_k=[3])
    paged = {"k": pages, "v": pages, "seqlens_k": [2], "block_table": [2, 2]}
    yield record("attention_forward", bounds, **packed, **paged)
    yield record("gemm", {"beta": 0.5}, a=[2, 3], b=[3, 4], out=[2, 4])
    yield record("quantize_4bit", {"format": "nf4", "blocksize": 32}, x=[8], packed=[4], absmax=[1])
    yield b"attention_forward f16 B=2 Hq=2 Sq=3 Sk=9 D=4 packed page_size=4 bias window_left=1"
    yield b"attention_backward f32 B=2 Hq=2 Hk=1 Sq=3 D=4 packed dropout=0.5 layout=bshd"
    yield b"gemm bf16,batch=2,M=3,N=4,K=5,trans_b,bias"
    yield b"matmul_4bit f32 M=1 N=4 K=32 nested format=fp4"


def snapshot(provider, version):
    reason = {"code": "probe_crashed", "message": "it died", "fix": ""}
    file = {"path": "/opt/rocm/lib/a.so", "origin": "ROCm", "location": 1, "is_override": False}
    cpu = {"levels": ["x86-64"], "name": "A CPU", "memory_bytes": 1024, "threads": 2}
    gpu = {"target": "gfx942:xnack-", "physical_arch": "gfx942", "name": "A GPU"}
    gpu |= {"pci_address": "0000:03:00.0", "memory_bytes": 1024, "wave_size": 64}
    gpu |= {"compute_units": 8, "integrated": False, "unusable": None}
    library = {"device": "gpu:0", "finder": provider, "provider": provider or "plug-in"}
    library |= {"file": file, "version": version, "preference": 0, "notes": [reason]}
    library |= {"operations": 126, "types": 15, "features": 15, "builtin": False}
    library |= {"unproven": False, "dropout_mask_id": 0, "trait": 1}
    library |= {"rejection": None, "tried": [{"op": 2, "failure": reason}]}
    contents = {"kind": "rocm-dispatch snapshot", "format": 1, "written_by": "0.1.0"}
    contents |= {"provider_rules": "", "warnings": [], "faults": [reason], "libraries": [library]}
    contents["machine"] = {
        "cpu": cpu,
        "gpus": [gpu],
        "wsl": False,
        "findings": [],
        "visibility": [],
    }
    contents["runtime"] = {"file": file, "loaded": False, "version": "6.3.0", "rejected": []}
    contents["runtime"]["rocm_version"] = "6.3.3"
    contents["tunings"] = [{"device": "gpu:0", "op": 3, "type": 1, "result": tuning()}]
    return compact(contents)


def main():
    header = "rocm-dispatch probe verdict 1\t0123456789abcdef\tlibrocblas.so for gemm\n"
    archives = aiter_files.archives("gfx950")
    corpora = {
        "target_id": ["gfx90a:xnack-\ngfx90a:sramecc+:xnack-", "gfx10-3-generic\n GFX1030"],
        "visibility": ["3,0", "0x2, +1,03", "GPU-bb,GPU-aa22000000000002", "11.0.0", " +9.0.10"],
        "topology": [topology("gfx942", "gfx1100"), topology("gfx1036", "gfx90a")],
        "bundle": bundles(),
        "elf": elf_files(sys.argv[2:]),
        "archive": [*archives.values(), aiter_files.zipped(archives)],
        "case_file": case_files(),
        "snapshot": [snapshot(*library) for library in LIBRARIES.items()],
        "record": records(),
        "stored": [
            f"rocm-dispatch tuning 1\n{compact(tuning())}\n",
            "rocm-dispatch GPU code 1\t0000000000000001\ngfx90a:xnack-\ngfx1100\n",
        ],
        "verdict": [header + "passed\n", header + "failed\tprobe_timeout\tit hung\tWait\t60\n"],
    }
    for target, seeds in corpora.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)


if __name__ == "__main__":
    main()
