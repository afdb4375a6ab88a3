"""Small random models, saved as each tool would save them, beside their dequantized twins."""

import json
from pathlib import Path

import gguf
import safetensors.torch
import torch
from transformers import AutoModelForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from transformers_test import model

SIZES = {"hidden_size": 96, "intermediate_size": 64, "head_dim": 16, "initializer_range": 0.1}
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]  # The column that each nibble of a word holds.
GROUP = 64  # So that K = 96 ends in a short group.


def dense_model(name, **changes):
    experts = {"moe_intermediate_size": 32} if name == "qwen3_moe" else {}
    return model(name, "eager", AutoModelForCausalLM, **SIZES | experts | changes)


def stock(folder, **options):
    options = {"attn_implementation": "eager", "use_kernels": False} | options
    return AutoModelForCausalLM.from_pretrained(folder, **options)


def pack(nibbles, dimension, order=range(8)):
    eights = nibbles.movedim(dimension, -1).unflatten(-1, (-1, 8))[..., list(order)]
    return (eights << torch.arange(0, 32, 4)).sum(-1).int().movedim(-1, dimension)


def affine(n, k, group, shuffled=False):
    """Codes (N, K), zeros and scales (N, G), each column's group, and the values."""
    index = (torch.randperm(k) if shuffled else torch.arange(k)) // group
    codes, zeros = torch.randint(16, (n, k)), torch.randint(6, 10, (n, -(-k // group)))
    scales = (torch.rand(zeros.shape) / 32).half()
    return codes, zeros, scales, index, (codes - zeros[:, index]) * scales[:, index].float()


def awq(n, k):
    codes, zeros, scales, _, values = affine(n, k, GROUP)
    packed = {"qweight": pack(codes.T, 1, AWQ_ORDER), "qzeros": pack(zeros.T, 1, AWQ_ORDER)}
    return packed | {"scales": scales.T}, values


def gptq(n, k):
    codes, zeros, scales, index, values = affine(n, k, 32, shuffled=True)
    packed = {"qweight": pack(codes.T, 0), "qzeros": pack(zeros.T - 1, 1), "scales": scales.T}
    return packed | {"g_idx": index.int(), "bias": torch.zeros(n)}, values


def compressed_tensors(n, k):
    codes, zeros, scales, _, values = affine(n, k, 32)
    packed = {"weight_packed": pack(codes, 1), "weight_zero_point": pack(zeros, 0)}
    return packed | {"weight_scale": scales, "weight_shape": torch.tensor([n, k])}, values


def fp8(n, k):
    codes = torch.randn(n, k).to(torch.float8_e4m3fn)
    scales = torch.rand(-(-n // GROUP), -(-k // GROUP)) / 4
    each = scales.repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)[:n, :k]
    stored = {"weight": codes, "weight_scale_inv": scales, "input_scale": torch.ones(())}
    return stored, codes.float() * each


INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": False}
FORMATS = {
    "awq": (awq, {"bits": 4, "group_size": GROUP, "version": "GEMM"}),
    "gptq": (gptq, {"bits": 4, "group_size": 32, "desc_act": True}),
    "compressed-tensors": (compressed_tensors, {"config_groups": {"all": {"weights": INT4}}}),
    "fp8": (fp8, {"weight_block_size": [GROUP, GROUP]}),
}


def rewrite(folder, change=None, **settings):
    """Changes the tensors in place, and the quantization_config."""
    folder = Path(folder)
    if change:
        tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
        change(tensors)
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        safetensors.torch.save_file(tensors, folder / "model.safetensors")
    if settings:
        config = json.loads((folder / "config.json").read_text())
        config["quantization_config"] = config.get("quantization_config", {}) | settings
        (folder / "config.json").write_text(json.dumps(config))


def _save_both(network, folder, quantize, **settings):
    """`quantize` replaces entries of a state dict, and returns their values."""
    values = {}
    for name in ("packed", "dense"):
        network.save_pretrained(folder / name)
    rewrite(folder / "packed", lambda tensors: values.update(quantize(tensors)), **settings)
    rewrite(folder / "dense", lambda tensors: tensors.update(values))
    return folder / "packed", folder / "dense"


def save_quantized(name, method, folder):
    """All projections but one, which stays dense as some do in real checkpoints."""
    encode, settings = FORMATS[method]

    def quantize(tensors):
        for key in [key for key in tensors if key.endswith("_proj.weight")]:
            if key != "model.layers.0.self_attn.o_proj.weight":
                stored, values = encode(*tensors.pop(key).shape)
                for entry, tensor in stored.items():
                    tensors.setdefault(key.removesuffix("weight") + entry, tensor)
                yield key, values

    return _save_both(dense_model(name), folder, quantize, quant_method=method, **settings)


def save_gpt_oss(folder):
    def quantize(tensors):
        for key in [key for key in tensors if key.endswith("_proj")]:
            experts, k, n = tensors.pop(key).shape
            blocks = tensors[f"{key}_blocks"] = torch.randint(256, (experts, n, k // 32, 16)).byte()
            scales = tensors[f"{key}_scales"] = torch.randint(120, 123, blocks.shape[:3]).byte()
            yield key, convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).cpu()

    return _save_both(dense_model("gpt_oss"), folder, quantize, quant_method="mxfp4")


def save_gguf(network, path, kinds=("Q4_0", "Q8_0", "Q5_1", "F16"), extra=None):
    """Rounds `network`'s weights to those of the file. It names them as llama.cpp's converter does."""
    config = network.config
    architecture = config.model_type.replace("_", "")
    known = {name: code for code, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_vocab_size(config.vocab_size)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    tensors = {name: tensor.data for name, tensor in network.named_parameters()}
    for name in [name for name in tensors if name.endswith("experts.down_proj")]:
        stem = name.removesuffix("down_proj")
        gate, up = tensors.pop(f"{stem}gate_up_proj").chunk(2, 1)
        tensors[f"{name}.weight"] = tensors.pop(name)
        tensors |= {f"{stem}gate_proj.weight": gate, f"{stem}up_proj.weight": up}
    if architecture == "qwen3moe":
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    for at, (name, tensor) in enumerate(tensors.items()):
        is_small = tensor.dim() == 1 or name.endswith("mlp.gate.weight")
        choice = kinds[at % 3] if "experts" in name else kinds[at % len(kinds)]
        kind = gguf.GGMLQuantizationType["F32" if is_small else choice]
        blocks = gguf.quants.quantize(tensor.contiguous().numpy(), kind)
        tensor.copy_(torch.from_numpy(gguf.quants.dequantize(blocks, kind)))
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            pairs = blocks.reshape(-1, 2, config.head_dim // 2, *blocks.shape[1:]).swapaxes(1, 2)
            blocks = pairs.reshape(blocks.shape)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), blocks, raw_dtype=kind)
    if extra:
        extra(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
