"""Importing this registers attn_implementation="rocm_dispatch" with Transformers."""

from transformers import AttentionInterface, AttentionMaskInterface

from ._attention import attend, make_mask

AttentionInterface.register("rocm_dispatch", attend)
AttentionMaskInterface.register("rocm_dispatch", make_mask)
