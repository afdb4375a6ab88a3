"""attn_implementation="rocm_dispatch" against eager attention, on small random models."""

import unittest
from unittest import mock

import torch
import transformers
from install_test import operations
from transformers import AutoConfig, AutoModel, masking_utils

import rocm_dispatch as rd
import rocm_dispatch.transformers

DECODER = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "pad_token_id": 0,
    "initializer_range": 0.3,  # So that attention is far from uniform.
}
T5 = {"vocab_size": 50, "d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 4}
WHISPER = {"vocab_size": 50, "d_model": 32, "num_mel_bins": 4, "max_source_positions": 6}
WHISPER |= {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 32))
} | {"pad_token_id": 0, "init_std": 0.3}
CONFIGS = {
    "llama": DECODER,
    "gemma2": DECODER | {"sliding_window": 4, "attn_logit_softcapping": 0.5},
    "gpt_oss": DECODER | {"sliding_window": 4, "num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": DECODER
    | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "distilbert": {"vocab_size": 50, "dim": 32, "n_layers": 1, "n_heads": 4, "hidden_dim": 32},
    "modernbert": DECODER | {"local_attention": 4, "num_key_value_heads": 4},
    "llama4_text": DECODER
    | {"attention_chunk_size": 4, "moe_layers": [], "intermediate_size_mlp": 8},
    "splinter": DECODER,  # It has no SDPA, and leaves `is_causal` unset.
    "t5": T5,
    "whisper": WHISPER,
    "vit": DECODER | {"image_size": 8, "patch_size": 2},
}
TOKENS = torch.arange(1, 23).view(2, 11)


def model(name, implementation, auto=AutoModel, **changes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(name, **CONFIGS.get(name, DECODER) | changes)
    chosen = {"attn_implementation": implementation, "experts_implementation": implementation}
    network = auto.from_config(config, **chosen).eval()
    for key, parameter in network.named_parameters():
        if key.endswith("_proj_bias"):  # Those of experts start as zeros.
            parameter.data.normal_()
    return network


def inputs(name, padding):
    torch.manual_seed(1)
    if name == "vit":
        return {"pixel_values": torch.randn(2, 3, 8, 8)}
    if name == "whisper":
        given = {"input_features": torch.randn(2, 4, 12), "decoder_input_ids": TOKENS}
        return given | {"decoder_attention_mask": padding}
    given = {"input_ids": TOKENS, "attention_mask": padding}
    return given | {"decoder_input_ids": TOKENS[:, :7]} if name == "t5" else given


def results(network, given):
    out = network(**given).last_hidden_state
    dout = torch.randn(out.shape, generator=torch.Generator().manual_seed(2))
    out.backward(dout)
    return out, {name: p.grad for name, p in network.named_parameters() if p.grad is not None}


class Models(unittest.TestCase):
    def test_outputs_and_gradients_match_padded_and_not(self):
        for name in CONFIGS:
            for padding in (None, torch.arange(11) < torch.tensor([[11], [9]])):
                with self.subTest(name, padded=padding is not None):
                    wanted = results(model(name, "eager"), inputs(name, padding))
                    with operations() as names:
                        got = results(model(name, "rocm_dispatch"), inputs(name, padding))
                    self.assertIn("attention_backward", names)
                    self.assertEqual("gemm" in names, name in ("gpt_oss", "qwen3_moe", "t5"))
                    torch.testing.assert_close(got, wanted, atol=1e-3, rtol=1e-3)

    def test_generation_matches_with_left_padding_and_either_cache(self):
        for name in ("llama", "gemma2"):
            networks = [
                model(name, each, transformers.AutoModelForCausalLM)
                for each in ("eager", "rocm_dispatch")
            ]
            for cache, pad in (("dynamic", 3), ("static", 3), ("static", 0)):
                with self.subTest(name, cache=cache, pad=pad):
                    logits = [
                        network.generate(
                            TOKENS,
                            attention_mask=torch.arange(11) >= torch.tensor([[0], [pad]]),
                            max_new_tokens=4,
                            cache_implementation=cache,
                            return_dict_in_generate=True,
                            output_logits=True,
                        ).logits
                        for network in networks
                    ]
                    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)

    def test_a_flattened_batch_keeps_its_sequences_apart(self):
        network, bounds = model("llama", "rocm_dispatch"), torch.tensor([0, 11, 22])
        wanted = network(TOKENS).last_hidden_state.view(1, 22, -1)
        positions = torch.arange(11).repeat(1, 2)
        for options in ({"use_cache": False}, {"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds}):
            got = network(TOKENS.view(1, 22), position_ids=positions, **options)
            torch.testing.assert_close(got.last_hidden_state, wanted, atol=1e-4, rtol=1e-4)

    def test_padding_windows_and_packing_arrive_as_options(self):
        padding = {"attention_mask": torch.arange(11) >= torch.tensor([[0], [3]])}
        packed = {"position_ids": torch.arange(11).repeat(1, 2), "use_cache": False}
        dense_mask = mock.patch.object(masking_utils, "sdpa_mask", side_effect=AssertionError)
        for name, tokens, options in (
            ("gemma2", TOKENS, padding),
            ("modernbert", TOKENS, padding),
            ("gemma2", TOKENS.view(1, 22), packed),
        ):
            wanted = model(name, "eager")(tokens, **options).last_hidden_state
            with dense_mask:
                got = model(name, "rocm_dispatch")(tokens, **options).last_hidden_state
            # Eager attention averages the values for a row that sees no key.
            torch.testing.assert_close(got[:, 3:], wanted[:, 3:], atol=1e-4, rtol=1e-4)

    def test_a_second_prefill_sees_its_window_of_the_cache(self):
        def continued(network):
            cache = network(TOKENS[:, :6], use_cache=True).past_key_values
            return network(TOKENS[:, 6:], cache=cache).last_hidden_state

        results = (continued(model("gemma2", each)) for each in ("rocm_dispatch", "eager"))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)

    def test_a_model_may_read_or_change_its_mask_or_compile_each_layer(self):
        def hide_a_key(layer, args, kwargs):
            mask = kwargs["attention_mask"]
            mask[..., 1] = -1e9 if mask.is_floating_point() else False

        padding = torch.arange(11) < torch.tensor([[11], [8]])
        for change in (
            lambda layer: layer.register_forward_pre_hook(hide_a_key, with_kwargs=True),
            lambda layer: layer.compile(backend="eager", fullgraph=True),
        ):
            results = []
            for network in (model("llama", each) for each in ("rocm_dispatch", "eager")):
                change(network.layers[1])
                results.append(network(TOKENS, padding, use_cache=False).last_hidden_state)
            torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)

    def test_a_model_without_sdpa_may_compute_with_its_mask(self):
        def halve(layer, args, kwargs):
            return args, kwargs | {"attention_mask": kwargs["attention_mask"] / 2}

        results = []
        for network in (model("gpt_oss", each) for each in ("rocm_dispatch", "eager")):
            network.layers[1].register_forward_pre_hook(halve, with_kwargs=True)
            results.append(network(TOKENS).last_hidden_state)
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)

    def test_a_model_that_drops_queries_keeps_its_diagonal(self):
        shared = {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "sliding_window": 64}
        shared["layer_types"] = ["sliding_attention", "full_attention"] * 2
        results = []
        for each in ("rocm_dispatch", "eager"):
            network = model(
                "gemma4_unified_text", each, transformers.AutoModelForCausalLM, **shared
            )
            with torch.no_grad():
                results.append(network(TOKENS, logits_to_keep=3).logits)
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)

    def test_a_position_bias_trains_under_dropout(self):
        with self.assertLogs("rocm_dispatch") as logs:
            _, gradients = results(model("t5", "rocm_dispatch").train(), inputs("t5", None))
        self.assertIn("position bias", logs.output[0])
        name = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        self.assertGreater(gradients[name].abs().sum(), 0)

        # Parakeet's arrives as the mask.
        sizes = {"num_key_value_heads": 4, "subsampling_conv_channels": 8, "layerdrop": 0.0}
        network = model("parakeet_encoder", "rocm_dispatch", **sizes).train()
        _, gradients = results(network, {"input_features": torch.randn(2, 64, 80)})
        self.assertGreater(gradients["layers.0.self_attn.bias_v"].abs().sum(), 0)

    def test_what_would_be_ignored_is_refused(self):
        with self.assertRaisesRegex(rd.UnsupportedError, r"LlamaAttention .* \(indices\)"):
            model("llama", "rocm_dispatch")(TOKENS, indices=TOKENS)
        config = transformers.BloomConfig(vocab_size=50, hidden_size=16, n_layer=1, n_head=2)
        with self.assertRaisesRegex(rd.UnsupportedError, "bloom has attention code of its own"):
            AutoModel.from_config(config, attn_implementation="rocm_dispatch")(TOKENS)
