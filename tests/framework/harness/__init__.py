"""Made-up machines, and a base for tests that drive the command line."""

from .case import Result, TestCase
from .sysroot import Gpu, Sysroot, build_dir, has_kernels

__all__ = ["Gpu", "Result", "Sysroot", "TestCase", "build_dir", "has_kernels"]
