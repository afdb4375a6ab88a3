"""PEFT's LoRA on packed layers, against the same on their dense twins."""

import unittest

import peft
import torch
from checkpoints import dense_model, save_quantized, stock
from loading_test import CLOSE, InFolder, logits, ours
from torch import nn
from transformers_test import TOKENS

from rocm_dispatch.torch import Linear4bit
from rocm_dispatch.torch._packed_linear import PackedLinear


def with_lora(network, **options):
    torch.manual_seed(0)
    options = {"target_modules": "all-linear", "r": 2, "init_lora_weights": False} | options
    return peft.get_peft_model(network, peft.LoraConfig(**options))


def gradients(network):
    network.train()(TOKENS, labels=TOKENS).loss.backward()
    return {name: p.grad for name, p in network.named_parameters() if p.requires_grad}


def packed_layers(network):
    return [module for module in network.modules() if isinstance(module, PackedLinear)]


class Lora(InFolder):
    def test_all_linear_trains_with_checkpointing_as_the_dense_model_does(self):
        for name, method in (("llama", "awq"), ("qwen3_moe", "gptq")):
            packed, dense = save_quantized(name, method, self.folder())
            network = with_lora(peft.prepare_model_for_kbit_training(ours(packed)))
            self.assertTrue(network.is_activation_checkpointing)
            # Packed experts get no adapter.
            targets = {"target_modules": network.targeted_module_names}
            targets |= {"target_parameters": network.targeted_parameter_names or None}
            self.assertEqual(len(targets["target_modules"]), 14 if name == "llama" else 8)
            wanted = gradients(with_lora(stock(dense), **targets))
            torch.testing.assert_close(gradients(network), wanted, **CLOSE)

    def test_an_adapter_is_saved_and_loaded(self):
        dense = self.saved(dense_model("llama"))
        network = with_lora(ours(dense, quantize="nf4"))
        adapter = self.saved(network)
        by_transformers = ours(dense, quantize="nf4")
        by_transformers.load_adapter(adapter)
        by_peft = peft.PeftModel.from_pretrained(ours(dense, quantize="nf4"), adapter)
        for again in (by_peft, by_transformers, ours(adapter, quantize="nf4")):
            torch.testing.assert_close(logits(again), logits(network))

    def test_merging_keeps_the_logits_and_can_be_saved(self):
        for name, targets, safe_merge in (
            ("llama", "all-linear", False),
            ("llama", ["q_proj"], True),
            ("gpt2", "all-linear", True),
            ("gpt2", ["c_proj"], False),
        ):
            with self.subTest(name, targets=targets):
                base = ours(self.saved(dense_model(name)), quantize="nf4")
                network = with_lora(base, target_modules=targets).eval()
                wanted = logits(network)
                merged = network.merge_and_unload(safe_merge=safe_merge)
                self.assertEqual(bool(packed_layers(merged)), targets != "all-linear")
                torch.testing.assert_close(logits(merged), wanted, **CLOSE)
                load = ours if packed_layers(merged) else stock
                torch.testing.assert_close(logits(load(self.saved(merged))), wanted, **CLOSE)

    def test_merging_is_undone_and_follows_the_type_that_training_chose(self):
        base = ours(save_quantized("llama", "awq", self.folder())[0], dtype=torch.bfloat16)
        before = logits(peft.prepare_model_for_kbit_training(base))
        network = with_lora(base).eval()
        adapted = logits(network)
        network.merge_adapter()
        self.assertLess((logits(network) - adapted).norm(), (before - adapted).norm() / 20)
        with network.disable_adapter():
            self.assertLess((logits(network) - before).norm(), (before - adapted).norm() / 20)


class Weight(unittest.TestCase):
    def test_its_data_is_read_without_unpacking_and_no_write_is_lost(self):
        layer = Linear4bit.from_linear(nn.Linear(64, 8))
        values = layer.dequantize()
        self.assertTrue(torch.equal(layer.weight.data * 2, values * 2))
        dense = nn.Linear(64, 8)
        dense.weight.data = layer.weight.data
        self.assertTrue(torch.equal(dense.weight, values))
        self.assertEqual((type(layer), layer.weight.dtype), (Linear4bit, torch.uint8))
        with torch.inference_mode():
            layer.weight.data.T[0].zero_()
        self.assertTrue(torch.equal(layer.weight, values * (torch.arange(64) > 0)))
        layer = Linear4bit(64, 8)
        layer.weight.data = values
        self.assertTrue(torch.equal(layer.weight, values))
