"""A GGUF file as a state dict in Transformers' names, with its blocks left as they are."""

from __future__ import annotations

import math
import re
from typing import Any

import torch
from torch import Tensor

from .._errors import UnsupportedError
from ._stored_layer import GGUF_PREFIX

# Others differ from Transformers' models in ways that its reading of the metadata leaves out.
_ARCHITECTURES = ("llama", "qwen2", "qwen3", "qwen3moe")
_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    "ffn_gate_inp": "mlp.gate",
    **{f"attn_{name}": f"self_attn.{name}_proj" for name in "qkv"},
    **{f"attn_{name}_norm": f"self_attn.{name}_norm" for name in "qk"},
    **{f"ffn_{name}": f"mlp.{name}_proj" for name in ("gate", "up", "down")},
    **{f"ffn_{name}_exps": f"mlp.experts.*.{name}_proj" for name in ("gate", "up", "down")},
}
_FORMATS = {
    **{name: name.lower() for name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0")},
    **{name: name.lower() for name in ("Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS")},
    "MXFP4": "gguf_mxfp4",
}
_DENSE = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
_ROPE_FACTORS = "rope_freqs.weight"


def _halves_apart(rows: Tensor, heads: int) -> Tensor:
    """llama.cpp rotates neighbouring pairs of a head, and Transformers its two halves."""
    return torch.unflatten(rows, 0, (heads, -1, 2)).transpose(1, 2).flatten(0, 2)


def _llama3_rope(factors: Tensor, config: Any) -> dict[str, Any]:
    """Llama 3.1 and later store the divisor of each frequency, and not the rule that gave it."""
    context, low, high, most = 8192, 1.0, 4.0, float(factors.max())
    powers = torch.arange(len(factors)) / len(factors)
    turns = context / (2 * math.pi * config.rope_parameters["rope_theta"] ** powers)
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    if not torch.allclose(1 / ((1 - kept) / most + kept), factors, rtol=1e-3):
        raise UnsupportedError(f"{_ROPE_FACTORS} is not Llama 3's; pass the model's own config=")
    return {
        "rope_type": "llama3",
        "factor": most,
        "low_freq_factor": low,
        "high_freq_factor": high,
        "original_max_position_embeddings": context,
    }


class GgufFile:
    def __init__(self, path: str) -> None:
        from gguf import GGUFReader

        self._reader = GGUFReader(path, "c")
        self._tensors = {tensor.name: tensor for tensor in self._reader.tensors}
        self._architecture = self._reader.fields["general.architecture"].contents()
        if self._architecture not in _ARCHITECTURES:
            raise UnsupportedError(
                f"the GGUF file is of a {self._architecture} model; rocm_dispatch takes "
                + ", ".join(_ARCHITECTURES)
            )
        if self._reader.byte_order != "I" or self._setting("split.count", "") not in (None, 0, 1):
            raise UnsupportedError("the GGUF file is big-endian, or is one of several parts")
        if self._architecture == "llama" and self._setting("expert_count"):
            raise UnsupportedError("the GGUF file is of a llama model with experts")
        for name, tensor in self._tensors.items():
            if (kind := tensor.tensor_type.name) not in _FORMATS | _DENSE:
                raise UnsupportedError(
                    f"{name} is in {kind}; rocm_dispatch has {', '.join(_FORMATS)}"
                )

    def _setting(self, name: str, prefix: str | None = None) -> Any:
        field = self._reader.get_field((f"{self._architecture}." if prefix is None else "") + name)
        return None if field is None else field.contents()

    def complete(self, config: Any) -> None:
        """Adds what Transformers leaves out of a configuration that it reads from the file."""
        scaling = self._setting("rope.scaling.type")
        factor = self._setting("rope.scaling.factor") or self._setting("rope.scale_linear") or 1
        if scaling != "none" and (scaling or factor != 1):
            raise UnsupportedError(
                f"the GGUF file scales RoPE by {scaling or factor}; pass the model's config="
            )
        if factors := self._tensors.get(_ROPE_FACTORS):
            config.rope_parameters |= _llama3_rope(torch.from_numpy(factors.data), config)
        if size := self._setting("expert_feed_forward_length"):
            config.moe_intermediate_size = size
        if size := self._setting("attention.key_length"):
            config.head_dim = size
        if self._architecture == "llama":
            config.attention_bias = "blk.0.attn_q.bias" in self._tensors
            config.mlp_bias = "blk.0.ffn_up.bias" in self._tensors

    def state_dict(self, config: Any) -> dict[str, Tensor]:
        heads = {"attn_q": config.num_attention_heads, "attn_k": config.num_key_value_heads}
        result = {}
        for key, tensor in self._tensors.items():
            if key == _ROPE_FACTORS:
                continue
            match = re.fullmatch(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)", key)
            if match is None or match[2] not in _NAMES:
                raise UnsupportedError(f"the GGUF file has {key}, which has no place in the model")
            layer, role, entry = match.groups()
            name = _NAMES[role] if layer is None else f"model.layers.{layer}.{_NAMES[role]}"
            values, kind = torch.from_numpy(tensor.data), tensor.tensor_type.name
            if kind in _DENSE:
                values = values.view(_DENSE[kind])
            else:
                entry = GGUF_PREFIX + _FORMATS[kind]
            if self._architecture == "llama" and role in heads:
                values = _halves_apart(values, heads[role])
            for expert, part in enumerate(values if "*" in name else [values]):
                result[f"{name.replace('*', str(expert))}.{entry}"] = part
        return result
