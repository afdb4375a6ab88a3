"""from_pretrained: checkpoints load packed, give their own logits, and are saved again."""

import copy
import logging
import tempfile
import unittest
from pathlib import Path

import checkpoints
import gguf
import numpy as np
import torch
import transformers
from checkpoints import dense_model, rewrite, save_gguf, save_quantized, stock
from install_test import operations
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from transformers_test import TOKENS, model

import rocm_dispatch as rd
from rocm_dispatch.torch import Linear, Linear4bit
from rocm_dispatch.transformers import from_pretrained

CLOSE = {"atol": 1e-4, "rtol": 1e-4}
NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 32.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
transformers.logging.disable_progress_bar()


def ours(folder, **options):
    return from_pretrained(AutoModelForCausalLM, folder, **options)


@torch.no_grad()
def logits(network):
    return network(TOKENS).logits


def as_trained(network):
    """In evaluation mode, bitsandbytes drops to bf16 on CPUs that have it."""
    for module in network.modules():
        module.training = type(module).__name__ == "Linear4bit"
    return network


class InFolder(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        logging.getLogger("rocm_dispatch").addHandler(quiet := logging.NullHandler())
        self.addCleanup(logging.getLogger("rocm_dispatch").removeHandler, quiet)

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def saved(self, network):
        network.save_pretrained(folder := self.folder())
        return folder


class Loading(InFolder):
    def check(self, folder, wanted, largest=0.5, **options):
        network, report = ours(folder, output_loading_info=True, **options)
        self.assertFalse(any(report.values()), report)
        torch.testing.assert_close(logits(network), logits(wanted), **CLOSE)
        dense_bytes = 4 * network.num_parameters()
        self.assertLess(network.get_memory_footprint(), largest * dense_bytes)
        for again in (ours(self.saved(network)), copy.deepcopy(network)):
            self.assertTrue(torch.equal(logits(again), logits(network)))
        return network

    def test_each_format_gives_the_logits_of_its_dequantized_twin(self):
        for method in checkpoints.FORMATS:
            for name in ("llama", "qwen3_moe"):
                with self.subTest(method, name=name):
                    packed, dense = save_quantized(name, method, self.folder())
                    network = self.check(packed, wanted := stock(dense))
                    self.assertEqual(network.num_parameters(), wanted.num_parameters())
                    self.assertIs(type(network.model.layers[0].self_attn.o_proj), Linear)

    def test_gpt_oss_in_mxfp4(self):
        packed, dense = checkpoints.save_gpt_oss(self.folder())
        self.check(packed, stock(dense))

    def test_a_base_model_takes_the_layers_of_a_checkpoint_with_a_head(self):
        packed, dense = save_quantized("llama", "awq", self.folder())
        base = from_pretrained(transformers.AutoModel, packed, device_map="auto")
        torch.testing.assert_close(base(TOKENS)[0], stock(dense).model(TOKENS)[0], **CLOSE)

    def test_bitsandbytes_both_ways(self):
        for name, options in (
            ("llama", {"bnb_4bit_use_double_quant": True}),
            ("gpt2", {"bnb_4bit_quant_type": "fp4"}),
        ):
            with self.subTest(name):
                dense = self.saved(dense_model(name))
                theirs = stock(dense, quantization_config=BitsAndBytesConfig(**NF4 | options))
                network = self.check(self.saved(theirs), as_trained(theirs))
                back = as_trained(stock(self.saved(network)))
                torch.testing.assert_close(logits(back), logits(network), **CLOSE)

    def test_quantizing_while_loading_is_as_bitsandbytes_does(self):
        for name in ("llama", "gpt2"):
            dense = self.saved(dense_model(name))
            theirs = stock(dense, quantization_config=BitsAndBytesConfig(**NF4))
            self.check(dense, as_trained(theirs), quantize="nf4")

    def test_what_stock_would_misread_is_not_saved_as_bitsandbytes(self):
        config = transformers.FalconConfig(
            vocab_size=50, hidden_size=64, num_hidden_layers=1, num_attention_heads=4
        )
        dense = self.saved(AutoModelForCausalLM.from_config(config))
        network = ours(dense, quantize="nf4", attn_implementation="eager")
        folder = self.saved(network)
        saved = transformers.AutoConfig.from_pretrained(folder).quantization_config
        self.assertEqual(saved["quant_method"], "rocm_dispatch")
        back = ours(folder, attn_implementation="eager")
        torch.testing.assert_close(logits(back), logits(network), **CLOSE)

    def test_experts_are_quantized_too(self):
        for name in ("qwen3_moe", "gpt_oss"):
            wanted = dense_model(name)
            folder = self.saved(wanted)
            for key, weight in wanted.named_parameters():
                if key.endswith(("_proj", "_proj.weight")):
                    rows = (
                        weight.data.mT if name == "gpt_oss" and weight.dim() == 3 else weight.data
                    )
                    size = 32 if weight.dim() == 3 and rows.shape[-1] % 64 else 64
                    rows.copy_(rd.dequantize_4bit(rd.quantize_4bit(rows, "nf4", size)))
            self.check(folder, wanted, quantize="nf4")

    def test_what_a_model_keeps_in_full_precision_stays_so_and_a_new_head_can_train(self):
        folder = self.saved(model("t5", "eager", transformers.AutoModelForSeq2SeqLM))
        network = from_pretrained(
            transformers.T5ForConditionalGeneration, folder, quantize="nf4", dtype=torch.float16
        )
        block = network.encoder.block[0].layer[1].DenseReluDense
        self.assertEqual((type(block.wi), block.wo.weight.dtype), (Linear4bit, torch.float32))
        self.assertTrue(network(TOKENS, decoder_input_ids=TOKENS).logits.isfinite().all())
        folder = self.saved(model("distilbert", "eager"))
        network = from_pretrained(
            transformers.AutoModelForSequenceClassification, folder, quantize="nf4", num_labels=3
        )
        self.assertEqual((type(network.pre_classifier), logits(network).shape), (Linear, (2, 3)))
        again = from_pretrained(
            type(network),
            self.saved(
                model("distilbert", "eager", transformers.AutoModelForSequenceClassification)
            ),
            quantize="nf4",
        )
        self.assertIs(type(again.classifier), Linear)

    def test_a_dense_checkpoint_leaves_no_product_to_pytorch(self):
        wanted = dense_model("qwen3_moe")
        network = ours(self.saved(wanted))
        with operations() as names:
            torch.testing.assert_close(logits(network), logits(wanted), **CLOSE)
        counts = [names.count(each) for each in ("attention_forward", "matmul_quantized", "gemm")]
        self.assertEqual(counts, [2, 4, 9])

    def test_gguf(self):
        for name, changes in (
            ("llama", {"tie_word_embeddings": True, "attention_bias": True}),
            ("qwen2", {}),
            ("qwen3", {"tie_word_embeddings": True}),
            ("qwen3_moe", {"norm_topk_prob": True}),
        ):
            with self.subTest(name):
                wanted = dense_model(name, **changes)
                for bias in (p for key, p in wanted.named_parameters() if key.endswith("bias")):
                    bias.data.normal_()
                save_gguf(wanted, self.root / "model.gguf")
                network = self.check(self.root, wanted, gguf_file="model.gguf")
                self.assertEqual(network.num_parameters(), wanted.num_parameters())
                self.assertRaises(IndexError, network, torch.tensor([[50]]))
                self.assertEqual(logits(network.to(torch.bfloat16)).dtype, torch.bfloat16)

    def test_gguf_keeps_llama_3s_rope(self):
        wanted = dense_model("llama", rope_parameters=LLAMA3_ROPE, max_position_embeddings=1 << 17)
        frequencies = wanted.model.rotary_emb.inv_freq
        factors = (5e5 ** -(torch.arange(8) / 8) / frequencies).numpy()
        save_gguf(
            wanted, self.root / "a", extra=lambda w: w.add_tensor("rope_freqs.weight", factors)
        )
        network = ours(self.root, gguf_file="a")
        torch.testing.assert_close(network.model.rotary_emb.inv_freq, frequencies)

    def test_a_packed_model_compiles_whole(self):
        save_gguf(dense_model("qwen3_moe", num_hidden_layers=1), self.root / "a")
        network = ours(self.root, gguf_file="a")
        compiled = torch.compile(network, backend="eager", fullgraph=True)
        torch.testing.assert_close(logits(compiled), logits(network))


class Refusals(InFolder):
    def test_the_configuration_is_judged_without_any_weights(self):
        int8 = {"config_groups": {"all": {"weights": checkpoints.INT4 | {"num_bits": 8}}}}
        for words, settings in {
            "quant_method='hqq'": {"quant_method": "hqq"},
            "load_in_8bit=True": {"load_in_8bit": True},
            "version='gemv'": {"quant_method": "awq", "version": "GEMV"},
            "bits=3": {"quant_method": "gptq", "bits": 3},
            "bits=8": {"quant_method": "gptq", "dynamic": {"+:.*down": {"bits": 8}}},
            "checkpoint_format='marlin'": {"quant_method": "gptq", "checkpoint_format": "marlin"},
            "rotation='hadamard'": {"quant_method": "gptq", "rotation": "hadamard"},
            "semantics='inverse'": {"quant_method": "fp8", "weight_scale_semantics": "inverse"},
            "num_bits=8": {"quant_method": "compressed-tensors", **int8},
            "transform_config": {
                "quant_method": "compressed-tensors",
                "transform_config": {"a": 1},
            },
        }.items():
            transformers.LlamaConfig(quantization_config=settings).save_pretrained(self.root)
            with self.assertRaisesRegex(rd.UnsupportedError, words):
                ours(self.root)
        transformers.BloomConfig().save_pretrained(self.root)
        with self.assertRaisesRegex(rd.UnsupportedError, "bloom has attention code of its own"):
            ours(self.root)
        transformers.LlamaConfig().save_pretrained(self.root)
        with self.assertRaisesRegex(rd.UnsupportedError, "attention weights"):
            ours(self.root, output_attentions=True, attn_implementation="rocm_dispatch")
        transformers.LlavaConfig().save_pretrained(self.root)  # Its parts have the attention.
        with self.assertRaisesRegex(OSError, "no file named"):
            from_pretrained(transformers.AutoModel, self.root)

    def test_tensors_that_would_be_ignored_or_misread(self):
        up, one = "model.layers.0.mlp.up_proj", torch.ones(1)
        for words, change in {
            "act.scales": lambda t: t.update({"model.layers.0.mlp.act.scales": one}),
            "up_proj.lora_A has no meaning": lambda t: t.update({f"{up}.lora_A": one}),
            "but the model's are": lambda t: t.update({f"{up}.qweight": t[f"{up}.qweight"][:48]}),
            "is for a Embedding": lambda t: t.update({"model.embed_tokens.qweight": one}),
            "no place in LlamaMLP": lambda t: t.update({"model.layers.0.mlp.0.up.qweight": one}),
            "no awq layer": lambda t: [t.pop(key) for key in list(t) if "_proj" in key],
        }.items():
            packed, _ = save_quantized("llama", "awq", self.folder())
            rewrite(packed, lambda t: t.pop("model.embed_tokens.weight"))
            rewrite(packed, change)
            with operations() as names, self.assertRaisesRegex(rd.UnsupportedError, words):
                ours(packed)
            self.assertEqual(names, [])

    def test_gguf(self):
        q2_k = {"raw_dtype": gguf.GGMLQuantizationType.Q2_K}
        for words, extra in {
            "x is in Q2_K": lambda w: w.add_tensor("x", np.zeros((1, 84), np.uint8), **q2_k),
            "x.weight, which has no place": lambda w: w.add_tensor("x.weight", np.ones(1, "f")),
            "scales RoPE by 4": lambda w: w.add_rope_scaling_factor(4.0),
            "scales RoPE by yarn": lambda w: w.add_rope_scaling_type(gguf.RopeScalingType.YARN),
        }.items():
            save_gguf(dense_model("llama"), self.root / "a", extra=extra)
            with self.assertRaisesRegex(rd.UnsupportedError, words):
                ours(self.root, gguf_file="a")

    def test_arguments(self):
        packed, _ = save_quantized("qwen3_moe", "fp8", self.folder())
        for words, options in {
            "must be 'nf4'": {"quantize": "int8"},
            "already quantized": {"quantize": "nf4"},
            "use quantize=": {"quantization_config": BitsAndBytesConfig(**NF4)},
            "need experts_implementation": {"experts_implementation": "eager"},
            "offloads": {"device_map": {"": "disk"}},
        }.items():
            with self.assertRaisesRegex(rd.Error, words):
                ours(packed, **options)

    def test_activations_that_stay_dense_are_mentioned(self):
        with self.assertLogs("rocm_dispatch") as logs:
            ours(save_quantized("llama", "fp8", self.folder())[0])
        self.assertIn("would quantize activations", logs.output[0])
