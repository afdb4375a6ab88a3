"""What a model's own code expects of attention. Transformers tells only through its classes."""

from __future__ import annotations

import functools
import importlib.util
from typing import Any

from transformers import PreTrainedConfig

from .._errors import UnsupportedError


@functools.cache
def _members(module: str) -> dict[str, Any] | None:
    """Of the model's module, given that or its configuration's."""
    name = module.replace("configuration_", "modeling_")
    if "modeling_" not in name or importlib.util.find_spec(name) is None:
        return None
    return vars(importlib.import_module(name))


def _classes(module: str) -> list[type]:
    members = _members(module) or {}
    name = members.get("__name__")
    return [each for each in members.values() if isinstance(each, type) and each.__module__ == name]


@functools.cache
def _follows_sdpa(module: str) -> bool:
    # Gemma 4 drops queries, and guards a skipped mask only under the name "sdpa".
    return all(
        getattr(each, "_supports_sdpa", True) and not hasattr(each, "_maybe_slice_kv_shared_inputs")
        for each in _classes(module)
    )


def follows_sdpa(module: str) -> bool:
    """Whether masks may be boolean, and `is_causal` is right. Else they are as in eager attention."""
    return _follows_sdpa(module)


def lacks_interface(module: str) -> bool:
    members = _members(module)
    return members is not None and "ALL_ATTENTION_FUNCTIONS" not in members


# As torch.compiler.assume_constant_result does, but that takes seconds to import the compiler.
for _function in (follows_sdpa, lacks_interface):
    vars(_function)["_dynamo_marked_constant"] = True


def refuse(config: Any, reason: str) -> UnsupportedError:
    return UnsupportedError(f'{config.model_type} {reason}; use attn_implementation="eager"')


def require_attention_interface(config: Any) -> None:
    module = type(config).__module__
    if lacks_interface(module) and any("Attention" in each.__name__ for each in _classes(module)):
        raise refuse(config, "has attention code of its own")
    if config.output_attentions:
        raise refuse(config, "is to return attention weights, which rocm_dispatch never holds")
    for name in config.sub_configs:
        if isinstance(part := getattr(config, name, None), PreTrainedConfig):
            require_attention_interface(part)
