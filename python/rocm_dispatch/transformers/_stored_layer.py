"""A checkpoint's tensors for one matrix, and the packed layer that they make."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .._errors import InvalidArgumentError, UnsupportedError
from .._four_bit import quantize_4bit
from .._weights import AnyWeights
from ..torch import _checkpoint
from ..torch._linear_4bit import Linear4bit
from ..torch._quantized_layers import QuantizedLinear, saved_weights
from ..torch._stored_weights import group_axis, read_checkpoint, shape_of, tensor_names
from ._recipe import Recipe

_OF_BITSANDBYTES = r"weight\.(?:nested_)?(?:absmax|quant_).*"
_KEY = re.compile(rf"(.+_proj)_(blocks|scales)|(.+?)\.({_OF_BITSANDBYTES}|[^.]+)")
_ACTIVATIONS = re.compile(r"(input|output|activation)_(scale|zero_point)")
_ONLY_WHEN_PACKED = re.compile(
    r"q(weight|zeros)|scales|blocks|weight_(packed|\w*scale\w*)|weight\..+|SCB"
)
GGUF_PREFIX = "ggml_"
"""With a format's name, the entry under which a GGUF file's blocks stand in for `weight`."""


@dataclass
class StoredLayer:
    name: str
    """As the checkpoint has it."""
    format: str
    """The library's; or "bitsandbytes", "imported", or "dense" if it is to be quantized."""
    tensors: dict[str, Tensor]
    keys: list[str]

    def check(self, shape: tuple[int, ...]) -> None:
        """From the tensors' shapes alone. Other numbers of bits would show here."""
        if self.format == "dense":
            stored = tuple(self.tensors["weight"].shape)
        elif self.format in ("awq", "gptq", "gptq_v2", "pack_quantized", "mxfp4", "fp8"):
            codes = self.tensors[tensor_names(self.format)[0]]
            stored = shape_of(self.format, codes, self.tensors)
        else:
            return
        if stored != shape:
            raise UnsupportedError(
                f"{self.name} holds {self.format} weights of shape {stored}, but the model's are "
                f"{shape}"
            )

    def size(self) -> int:
        """Roughly the bytes that it will take."""
        if self.format == "dense":
            return self.tensors["weight"].numel() * 9 // 16
        return sum(tensor.nbytes for tensor in self.tensors.values())

    def on(self, device: torch.device) -> dict[str, Tensor]:
        return {name: tensor.to(device) for name, tensor in self.tensors.items()}


def _format_of(tensors: dict[str, Tensor], recipe: Recipe) -> str | None:
    """None for a layer that is stored dense. Gives the tensors their usual names."""
    if recipe.method == "rocm_dispatch" and "_extra_state" in tensors:
        return "imported"
    if _checkpoint.stored_format(tensors):
        return "bitsandbytes"
    if "qweight" in tensors:
        return recipe.qweight_format or None
    for name in tensors:
        if name.startswith(GGUF_PREFIX):
            tensors["weight"] = tensors.pop(name)
            return name.removeprefix(GGUF_PREFIX)
    packed, scales = tensors.get("weight_packed"), tensors.get("weight_scale")
    if packed is not None and scales is not None and scales.dtype == packed.dtype == torch.uint8:
        tensors["blocks"] = tensors.pop("weight_packed").unflatten(-1, (-1, 16))
        tensors["scales"] = tensors.pop("weight_scale")
    elif packed is not None and packed.dtype == torch.int32:
        return "pack_quantized"
    if "blocks" in tensors:
        return "mxfp4"
    if "weight" in tensors and tensors["weight"].dtype == torch.float8_e4m3fn:
        return "fp8"
    return None


def _refuse_unknown(layer: StoredLayer) -> None:
    if layer.format in ("imported", "bitsandbytes"):
        return
    for name in layer.tensors.keys() - {*tensor_names(layer.format), "bias", "weight_shape"}:
        raise UnsupportedError(f"{layer.name}.{name} has no meaning in {layer.format}")


def stored_layers(tensors: Mapping[str, Tensor], recipe: Recipe) -> list[StoredLayer]:
    """Those that are packed. For a recipe that quantizes, all that have a `weight` or are experts."""
    groups: dict[str, StoredLayer] = {}
    for key, tensor in tensors.items():
        if recipe.quantizes and key.endswith("_proj") and tensor.dim() == 3:
            name, entry = key, "weight"
        elif match := _KEY.fullmatch(key):
            name, entry = filter(None, match.groups())
        else:
            continue
        layer = groups.setdefault(name, StoredLayer(name, "", {}, []))
        layer.keys.append(key)
        if not _ACTIVATIONS.fullmatch(entry):
            layer.tensors[entry] = tensor
    for layer in groups.values():
        if recipe.quantizes:
            layer.format = "dense" if layer.tensors.keys() - {"bias"} == {"weight"} else ""
        elif format := _format_of(layer.tensors, recipe):
            layer.format = format
            _refuse_unknown(layer)
        else:
            for entry, tensor in layer.tensors.items():
                is_fp8 = tensor.is_floating_point() and tensor.itemsize == 1
                if is_fp8 or _ONLY_WHEN_PACKED.fullmatch(entry):
                    raise UnsupportedError(
                        f"{layer.name}.{entry}, of {tensor.dtype}, is in no format that "
                        "rocm_dispatch has"
                    )
    return [layer for layer in groups.values() if layer.format]


def _read(
    format: str, tensors: Mapping[str, Tensor], shape: tuple[int, ...], recipe: Recipe
) -> AnyWeights[Tensor]:
    if format == "imported":
        weights = saved_weights(tensors["weight"].clone(), tensors["_extra_state"])
        if weights.shape != shape:
            raise InvalidArgumentError(f"it has shape {weights.shape}, but the model {shape}")
        return weights
    # Layers may differ, so the sizes are those that give as many scales as this one has.
    scales = next((t for name, t in tensors.items() if "scale" in name and t.dim() >= 2), None)
    counts = [] if scales is None else list(scales.shape[-2:])
    n, k = shape[-2:]
    blocks = (b for b in recipe.scale_blocks if counts == [-(-n // b[0]), -(-k // b[1])])
    sizes = (s for s in recipe.group_sizes if counts and counts[group_axis(format)] == -(-k // s))
    size = None if format in ("fp8", "mxfp4") else next(sizes, None)
    return read_checkpoint(format, tensors, shape, size, next(blocks, None))


def weights_of(
    layers: list[StoredLayer], shape: tuple[int, ...], recipe: Recipe, device: torch.device
) -> AnyWeights[Tensor]:
    """Of one layer; or of experts, from a layer for each or from one for all."""
    format = layers[0].format
    each = [layer.on(device) for layer in layers] if format != "dense" else []
    if format in ("dense", "bitsandbytes"):
        if format == "dense":
            matrices = [layer.tensors["weight"] for layer in layers]
            matrices = list(matrices[0]) if matrices[0].dim() == 3 else matrices
            size = math.gcd(shape[-1], 64)
            coded = [quantize_4bit(m.to(device), recipe.method, size) for m in matrices]
        else:
            coded = [_checkpoint.read(t, _checkpoint.stored_format(t) or "")[0] for t in each]
        format, each = coded[0].format, [{"weight": q.packed, "absmax": q.absmax} for q in coded]
    if len(each) == 1 and (len(shape) == 2 or shape[0] > 1 or format == "imported"):
        return _read(format, each[0], shape, recipe)
    stacked = {name: torch.stack([tensors[name] for tensors in each]) for name in each[0]}
    return _read(format, stacked, shape, recipe)


def linear_of(
    layer: StoredLayer, like: nn.Linear, recipe: Recipe, device: torch.device
) -> nn.Linear:
    """`like` is the dense layer that it replaces, on `meta`."""
    bias, dtype = layer.tensors.pop("bias", None), like.weight.dtype
    if bias is None and like.bias is not None:
        raise InvalidArgumentError("bias is missing")
    # AutoGPTQ stores zeros for a layer that has none.
    if bias is not None and (like.bias is not None or bias.any()):
        bias = nn.Parameter(bias.to(device, dtype, copy=True))
    else:
        bias = None
    if layer.format not in ("dense", "bitsandbytes"):
        weights = weights_of([layer], (like.out_features, like.in_features), recipe, device)
        return QuantizedLinear(weights, bias, dtype)
    entries = layer.on(device)
    if layer.format == "dense":  # As bitsandbytes would get it.
        entries["weight"] = entries["weight"].to(dtype)
    format = recipe.method if recipe.quantizes else "nf4"
    result = Linear4bit(like.in_features, like.out_features, False, format=format, device="meta")
    result._load_entries(entries, assign=True)
    for name in entries:
        raise UnsupportedError(f"{name} has no meaning in bitsandbytes")
    result.values_dtype, result.bias = dtype, bias
    return result
