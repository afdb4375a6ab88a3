"""Loads a Transformers model onto this library."""

from __future__ import annotations

import copy
import json
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, PreTrainedConfig
from transformers.pytorch_utils import Conv1D
from transformers.utils import cached_file, find_adapter_config_file

from .._errors import InvalidArgumentError, UnsupportedError
from ..torch._linear import Linear, align_parameters, change_class, linear
from ._gguf import GgufFile
from ._model_code import require_attention_interface
from ._quantizer import PackedConfig
from ._recipe import Recipe, recipe_of

_HUB = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)
# A configuration has these too, but would not act on them as the model's loader does.
_FOR_THE_MODEL = (
    *("dtype", "torch_dtype", "attn_implementation", "experts_implementation", "gguf_file"),
    *("fusion_config", "generation_config", "distributed_config"),
    *("trust_remote_code", "code_revision"),
)
_DISTRIBUTING = ("distributed_config", "tp_plan", "tp_size")


class DispatchedConv1D(Conv1D):  # type: ignore[misc]
    """GPT-2's linear layer, whose weight is transposed."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.T, self.bias)


_DENSE_LAYERS: dict[type, type[nn.Module]] = {nn.Linear: Linear, Conv1D: DispatchedConv1D}


def _some(kwargs: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: kwargs[name] for name in names if name in kwargs}


def _load_config(cls: Any, name: str, kwargs: dict[str, Any]) -> Any:
    """Takes out of `kwargs` those that override the configuration."""
    given = kwargs.pop("config", None)
    if isinstance(given, PreTrainedConfig):
        return copy.deepcopy(given)
    overrides = {k: kwargs.pop(k) for k in list(kwargs) if k not in (*_HUB, *_FOR_THE_MODEL)}
    where = _some(kwargs, *_HUB, *(() if given else ("gguf_file",)))
    adapter = not given and "gguf_file" not in where and find_adapter_config_file(name, **where)
    if adapter and not Path(name, "config.json").exists():  # Transformers takes the base model's.
        name = json.loads(Path(adapter).read_bytes())["base_model_name_or_path"]
        where.pop("revision", None)
    loader = getattr(cls, "config_class", None) or AutoConfig
    if loader is AutoConfig:
        where |= _some(kwargs, "trust_remote_code", "code_revision")
    config, unused = loader.from_pretrained(
        given or name, return_unused_kwargs=True, **where, **overrides
    )
    kwargs |= _some(overrides, *unused)
    return config


def _take_settings(config: Any) -> dict[str, Any] | None:
    """Left in place, they would choose one of Transformers' own quantizers."""
    holders = config.get_text_config(decoder=True), config
    settings = None
    for holder in holders:
        settings = vars(holder).pop("quantization_config", None) or settings
    return settings if settings is None or isinstance(settings, dict) else settings.to_dict()


def from_pretrained(
    cls: Any, name_or_path: str | os.PathLike[str], *, quantize: str | None = None, **kwargs: Any
) -> Any:
    """`cls.from_pretrained`, with attention, experts and linear layers served by this library.

    A quantized checkpoint, or a `gguf_file=`, stays packed. `quantize="nf4"` or "fp4" quantizes a
    dense one, a layer at a time.
    """
    if quantize not in (None, "nf4", "fp4"):
        raise InvalidArgumentError(f"quantize is {quantize!r}; it must be 'nf4', 'fp4' or None")
    if kwargs.pop("quantization_config", None) is not None:
        raise InvalidArgumentError('quantization_config is not taken; use quantize="nf4"')
    name, has_config = os.fspath(name_or_path), kwargs.get("config") is not None
    gguf = None
    if file := kwargs.get("gguf_file"):
        is_local = os.path.isfile(file)
        gguf = GgufFile(file if is_local else cached_file(name, file, **_some(kwargs, *_HUB)))
    config = _load_config(cls, name, kwargs)
    kwargs.pop("gguf_file", None)
    settings = _take_settings(config)
    if quantize and (settings or gguf):
        raise InvalidArgumentError(f"quantize is {quantize!r}, but {name} is already quantized")

    packed = None
    if gguf is not None:
        if not has_config:
            gguf.complete(config)
        config.dtype = config.dtype or torch.float32  # As Transformers chooses.
        kwargs["state_dict"] = tensors = gguf.state_dict(config)
        packed = PackedConfig(Recipe("gguf"), dict(tensors))
        if hasattr(cls, "from_config"):  # An Auto class takes no state dict in place of a name.
            with torch.device("meta"):
                cls = type(cls.from_config(copy.deepcopy(config)))
    elif settings or quantize:
        packed = PackedConfig(Recipe(quantize) if quantize else recipe_of(settings or {}))
    is_distributed = any(kwargs.get(key) is not None for key in _DISTRIBUTING)
    if packed is not None:
        if is_distributed:
            raise UnsupportedError("packed weights cannot be split by tensor or expert parallelism")
        kwargs["quantization_config"] = packed
    # With use_kernels, Transformers would download kernels to put in place of these.
    attention = "eager" if config._attn_implementation == "eager" else "rocm_dispatch"
    kwargs = {
        "attn_implementation": attention,
        "experts_implementation": "rocm_dispatch",
        "use_kernels": False,
    } | kwargs
    if kwargs["attn_implementation"] == "rocm_dispatch":
        require_attention_interface(config)

    loaded = cls.from_pretrained(None if gguf else name, config=config, **kwargs)
    model = loaded[0] if isinstance(loaded, tuple) else loaded
    if gguf is not None:
        model.name_or_path = model.config.name_or_path = name
    for module in model.modules():
        if type(module) in _DENSE_LAYERS and not is_distributed:
            change_class(module, _DENSE_LAYERS[type(module)])
            align_parameters(module)
    return loaded
