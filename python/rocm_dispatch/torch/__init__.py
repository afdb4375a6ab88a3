"""Functions and layers for PyTorch, with autograd, autocast and torch.compile."""

# First, because with ROCM_DISPATCH_TORCH=1 it imports the modules below.
import torch  # noqa: F401

from ._attention import attention
from ._flash import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from ._install import install, uninstall
from ._linear import Linear, linear
from ._linear_4bit import Linear4bit
from ._quantized_layers import QuantizedExperts, QuantizedLinear
from ._sdpa import scaled_dot_product_attention

__all__ = [
    "Linear",
    "Linear4bit",
    "QuantizedExperts",
    "QuantizedLinear",
    "attention",
    "flash_attn_func",
    "flash_attn_varlen_func",
    "flash_attn_with_kvcache",
    "install",
    "linear",
    "scaled_dot_product_attention",
    "uninstall",
]
