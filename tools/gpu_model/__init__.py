"""Estimates the built-in GPU kernels' speed from their assembly. See docs/gpu-kernels.md."""
