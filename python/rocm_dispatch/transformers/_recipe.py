"""What a checkpoint's quantization_config says, and whether the library has that format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._errors import UnsupportedError
from ..torch._takeover import log

_Settings = Mapping[str, Any]


@dataclass
class Recipe:
    method: str
    """The checkpoint's `quant_method`, "gguf", or the format in which to quantize dense weights."""
    qweight_format: str = ""
    """That of layers with a `qweight`, which their tensors do not tell."""
    group_sizes: list[int] = field(default_factory=list)
    scale_blocks: list[tuple[int, int]] = field(default_factory=list)

    @property
    def quantizes(self) -> bool:
        return self.method in ("nf4", "fp4")


def _require(settings: _Settings, name: str, *allowed: Any) -> Any:
    """An absent setting has the first value."""
    value = settings.get(name, allowed[0])
    value = getattr(value, "value", value)
    value = value.lower() if isinstance(value, str) else value
    if value not in allowed:
        raise UnsupportedError(
            f"the checkpoint has {name}={value!r}; rocm_dispatch takes "
            + " or ".join(map(repr, allowed))
        )
    return value


def _note_dense_activations(what: str) -> None:
    log.warning("the checkpoint would quantize %s; rocm_dispatch keeps the model's type", what)


def _bitsandbytes(settings: _Settings) -> Recipe:
    _require(settings, "load_in_8bit", False)
    return Recipe("bitsandbytes")


def _awq(settings: _Settings) -> Recipe:
    _require(settings, "bits", 4)
    _require(settings, "zero_point", True)
    _require(settings, "version" if "version" in settings else "format", "gemm")
    return Recipe("awq", "awq", [settings.get("group_size", 128)])


def _gptq(settings: _Settings) -> Recipe:
    # `dynamic` overrides the settings for the layers that match a pattern.
    variants = [settings, *(settings.get("dynamic") or {}).values()]
    for each in variants:
        _require(each, "bits", 4)
    _require(settings, "pack_dtype", "int32")
    _require(settings, "is_marlin_format", False)
    if settings.get("activation"):
        _note_dense_activations("activations")
    name = "checkpoint_format" if "checkpoint_format" in settings else "format"
    sizes = [each.get("group_size", 128) for each in variants]
    return Recipe("gptq", _require(settings, name, "gptq", "gptq_v2"), sizes)


def _fp8(settings: _Settings) -> Recipe:
    _require(settings, "fmt", "e4m3")
    # GPTQModel's scales have the usual name, but divide.
    _require(settings, "weight_scale_semantics", None)
    _note_dense_activations("activations")
    block = settings.get("weight_block_size")
    return Recipe("fp8", scale_blocks=[tuple(block)] if block else [])


def _compressed_tensors(settings: _Settings) -> Recipe:
    _require(settings, "quantization_status", "compressed")
    _require(settings, "transform_config", {}, None)
    _require(settings.get("sparsity_config") or {}, "format", "dense")
    recipe = Recipe("compressed-tensors")
    groups = list((settings.get("config_groups") or {}).values())
    for weights in (group["weights"] for group in groups if group.get("weights")):
        is_float = _require(weights, "type", "int", "float") == "float"
        bits = _require(weights, "num_bits", *((8, 4) if is_float else (4,)))
        _require(weights, "strategy", "group", "channel", "tensor", "block")
        if is_float:
            _require(weights, "symmetric", True)
        if size := weights.get("group_size"):
            recipe.group_sizes.append(size)
            recipe.scale_blocks += [(1, size)] if bits == 8 else []
        if block := weights.get("block_structure"):
            recipe.scale_blocks.append(tuple(block))
    if any(group.get("input_activations") or group.get("output_activations") for group in groups):
        _note_dense_activations("activations")
    if settings.get("kv_cache_scheme"):
        _note_dense_activations("the KV cache")
    return recipe


_METHODS: dict[str, Callable[[_Settings], Recipe]] = {
    "bitsandbytes": _bitsandbytes,
    "awq": _awq,
    "gptq": _gptq,
    "compressed-tensors": _compressed_tensors,
    "mxfp4": lambda settings: Recipe("mxfp4"),
    "fp8": _fp8,
    "rocm_dispatch": lambda settings: Recipe("rocm_dispatch"),
}


def recipe_of(settings: _Settings) -> Recipe:
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):  # Old ones name no method.
        return _bitsandbytes(settings)
    method = _require({"quant_method": None, **settings}, "quant_method", *_METHODS)
    # GPTQModel's and AutoRound's: activations would have to be rotated as the model runs.
    for name in ("rotation", "rotation_config", "spinquant_config"):
        _require(settings, name, None, {})
    return _METHODS[method](settings)
