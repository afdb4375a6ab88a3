"""How a model with packed layers describes itself."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from ..torch._linear_4bit import Linear4bit
from ..torch._packed_linear import PackedLinear, UnpackedLinear
from ..torch._quantized_layers import QuantizedEmbedding, QuantizedExperts

_PACKED = (PackedLinear, QuantizedExperts, QuantizedEmbedding)


def count_parameters(
    model: nn.Module, only_trainable: bool = False, exclude_embeddings: bool = False
) -> int:
    """PreTrainedModel.num_parameters, with packed weights counted as they would be if dense."""
    counts: dict[Any, int] = {
        p: p.numel() for p in model.parameters() if p.requires_grad or not only_trainable
    }
    for module in model.modules():
        if isinstance(module, _PACKED) and not only_trainable:
            is_linear = isinstance(module, PackedLinear)
            shape: Any = (module.out_features, module.in_features) if is_linear else module.shape
            counts[module._parameters["weight"]] = math.prod(shape)
    for module in model.modules():
        if exclude_embeddings and isinstance(module, (nn.Embedding, QuantizedEmbedding)):
            counts.pop(module.weight, None)
    return sum(counts.values())


def _restore_conv1d(model: nn.Module, name: str) -> None:
    """A layer into which an adapter was merged is saved dense, and so must be transposed again."""
    layer = model.get_submodule(name)
    if isinstance(layer, UnpackedLinear):
        with torch.device("meta"):
            restored = Conv1D(layer.out_features, layer.in_features)
        restored.weight = nn.Parameter(layer.weight.T.to(layer.bias.dtype).contiguous(), False)
        restored.bias = layer.bias
        model.set_submodule(name, restored)


def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe_for_saving(model: Any, once_conv1d: list[str]) -> dict[str, Any] | None:
    """Its quantization_config: bitsandbytes' where that will do, and None if nothing is packed."""
    for name in once_conv1d:
        _restore_conv1d(model, name)
    packed = [module for module in model.modules() if isinstance(module, _PACKED)]
    if not packed:
        return None
    first = packed[0]
    is_4bit = all(type(each) is Linear4bit for each in packed)
    # Stock Transformers would rebuild Llama 4's experts, and leave Falcon's layers dense.
    is_readable = model.config.get_text_config().model_type not in ("falcon", "llama4_text")
    if not (isinstance(first, Linear4bit) and is_4bit and is_readable):
        return {"quant_method": "rocm_dispatch"}
    return {
        "quant_method": "bitsandbytes",
        "load_in_4bit": True,
        "bnb_4bit_quant_type": first.format,
        "bnb_4bit_use_double_quant": first._nested is not None,
        "bnb_4bit_compute_dtype": _name_of(first.values_dtype),
        "bnb_4bit_quant_storage": _name_of(first._storage_dtype),
        "llm_int8_skip_modules": [
            name
            for name, module in model.named_modules()
            if isinstance(module, (nn.Linear, Conv1D)) and not isinstance(module, PackedLinear)
        ],
    }
