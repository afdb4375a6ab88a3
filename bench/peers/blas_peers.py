"""MKL and OpenBLAS, for GEMM in f32 and f64."""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
from pathlib import Path
from typing import Any

from job import Job, Work

ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112


def library_in(package: str, stem: str) -> str | None:
    try:
        files = importlib.metadata.files(package) or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((str(file.locate()) for file in files if file.name.startswith(stem)), None)


class Blas:
    description: str

    def __init__(self, path: str, prefix: str = "") -> None:
        self.library = ctypes.CDLL(path)
        self.prefix = prefix

    def function(self, name: str, returns: Any = ctypes.c_int) -> Any:
        function = getattr(self.library, self.prefix + name)
        function.restype = returns
        return function

    def prepare(self, job: Job) -> Work:
        (a, b), (out,) = job.inputs, job.outputs
        (m, k), (n, _) = a.shape, b.shape
        gemm = self.function("cblas_dgemm" if a.type == "f64" else "cblas_sgemm", None)
        real = ctypes.c_double if a.type == "f64" else ctypes.c_float
        product = (m, n, k, real(1), a.pointer, k, b.pointer, k, real(0), out.pointer, n)
        return Work(lambda: gemm(ROW_MAJOR, PLAIN, TRANSPOSED, *product))


class MklVersion(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("major", "minor", "update", "patch")),
        *((name, ctypes.c_char_p) for name in ("status", "build", "processor", "platform")),
    )


class Mkl(Blas):
    def __init__(self, threads: int, avx2: bool) -> None:
        path = library_in("mkl", "libmkl_rt.so")
        if path is None:
            raise ImportError("the mkl package is not installed")
        os.environ.update(MKL_INTERFACE_LAYER="LP64", MKL_DYNAMIC="FALSE")
        super().__init__(path)
        version, about = importlib.metadata.version("mkl"), MklVersion()
        self.function("MKL_Get_Version", None)(ctypes.byref(about))
        in_use = self.function("MKL_Get_Max_Threads")()
        self.description = f"{version}, kernels for {about.processor.decode()}, {in_use} threads"


class Openblas(Blas):
    """SciPy's build, which is recent, or else the system's."""

    def __init__(self, threads: int, avx2: bool) -> None:
        # Left alone, OpenBLAS gives a CPU newer than itself its slowest kernels.
        flags = Path("/proc/cpuinfo").read_text().split()
        wheel = library_in("scipy-openblas32", "libscipy_openblas")
        if avx2 or (wheel is None and "avx2" in flags):
            wide = "avx512vl" in flags and not avx2
            os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if wide else "Haswell"
        super().__init__(wheel or "libopenblas.so.0", "scipy_" if wheel else "")
        version = self.function("openblas_get_config", ctypes.c_char_p)().decode().split()[1]
        core = self.function("openblas_get_corename", ctypes.c_char_p)().decode()
        in_use = self.function("openblas_get_num_threads")()
        self.description = f"{version}, {core} kernels, {in_use} threads"
