"""Importing this registers "rocm_dispatch" with Transformers, for attention, experts and weights."""

from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.moe import ExpertsInterface
from transformers.quantizers import register_quantization_config, register_quantizer

from ._attention import attend
from ._experts import run_experts
from ._loading import from_pretrained
from ._mask import make_mask
from ._quantizer import PackedConfig, PackedQuantizer

__all__ = ["from_pretrained"]

AttentionInterface.register("rocm_dispatch", attend)
AttentionMaskInterface.register("rocm_dispatch", make_mask)
ExpertsInterface.register("rocm_dispatch", run_experts)
register_quantization_config("rocm_dispatch")(PackedConfig)
register_quantizer("rocm_dispatch")(PackedQuantizer)
