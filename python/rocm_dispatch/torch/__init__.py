"""Functions and layers for PyTorch, with autograd, autocast and torch.compile."""

from ._attention import scaled_dot_product_attention
from ._linear import Linear, linear
from ._linear_4bit import Linear4bit
from ._quantized_linear import QuantizedLinear

__all__ = ["Linear", "Linear4bit", "QuantizedLinear", "linear", "scaled_dot_product_attention"]
