"""Attention, GEMM and quantized products on NumPy arrays, PyTorch tensors or any DLPack producer.

Arrays are not copied, and results are of the first argument's kind and on its device.
`rocm_dispatch.torch` adds autograd and layers.
"""

from ._library import find_extension as _find_extension

_find_extension(__path__)

from ._attention import AttentionOptions, Dropout, attention, attention_backward
from ._case_file import save_case
from ._dispatch import Device, Plan, devices, explain, last_provider, prepare, release_scratch, tune
from ._errors import (
    Error,
    InvalidArgumentError,
    LaunchError,
    LibraryNotFoundError,
    NoDeviceError,
    NotPreparedError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._four_bit import Quantized, dequantize_4bit, matmul_4bit, quantize_4bit
from ._gemm import gemm
from ._library import __version__
from ._types import Array, CallOptions
from ._weights import (
    Checkpoint,
    ImportedWeights,
    dequantize,
    import_weights,
    matmul_quantized,
    quantize,
)

__all__ = [
    "Array",
    "AttentionOptions",
    "CallOptions",
    "Checkpoint",
    "Device",
    "Dropout",
    "Error",
    "ImportedWeights",
    "InvalidArgumentError",
    "LaunchError",
    "LibraryNotFoundError",
    "NoDeviceError",
    "NotPreparedError",
    "OutOfMemoryError",
    "Plan",
    "Quantized",
    "UnsupportedError",
    "__version__",
    "attention",
    "attention_backward",
    "dequantize",
    "dequantize_4bit",
    "devices",
    "explain",
    "gemm",
    "import_weights",
    "last_provider",
    "matmul_4bit",
    "matmul_quantized",
    "prepare",
    "quantize",
    "quantize_4bit",
    "release_scratch",
    "save_case",
    "tune",
]
