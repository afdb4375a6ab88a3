"""distilgpt2, as examples/generate.py runs it, against stock PyTorch and bitsandbytes.

Each test prints its figures.
"""

import collections
import contextlib
import functools
import io
import json
import math
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import generate
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

HERE = Path(__file__).resolve().parent
TOKENIZER = AutoTokenizer.from_pretrained(generate.MODEL, pad_token="<|endoftext|>")
PASSAGE = TOKENIZER((HERE / "passage.txt").read_text(), return_tensors="pt").input_ids
PROMPT = "The old lighthouse keeper climbed"
LAYERS = 6


def stock(**options):
    return AutoModelForCausalLM.from_pretrained(generate.MODEL, use_kernels=False, **options)


# For the tests that leave a model as it is.
shared_stock, shared_ours = functools.cache(stock), functools.cache(generate.load)


def loss(model, tokens):
    return model(tokens, labels=tokens).loss


def greedy(model, prompt, **options):
    options |= {"do_sample": False, "pad_token_id": TOKENIZER.eos_token_id}
    return model.generate(**prompt, max_new_tokens=50, **options)


class Products(TorchDispatchMode):
    """Counts the operators that multiply matrices, whoever's they are."""

    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.name()
        if name.endswith(("mm", "mv", "linear")) or "matmul" in name or "attention" in name:
            self.counts[name] += 1
        return operator(*args, **(kwargs or {}))


class Distilgpt2(unittest.TestCase):
    def run_example(self, *arguments):
        with (
            mock.patch.object(generate, "load", shared_ours),
            Products() as products,
            contextlib.redirect_stdout(io.StringIO()) as printed,
        ):
            generate.main([PROMPT, *arguments])
        return printed.getvalue(), products.counts

    def test_the_example_prints_the_same_50_tokens_with_no_product_left_to_pytorch(self):
        prompt = TOKENIZER(PROMPT, return_tensors="pt")
        wanted = greedy(shared_stock(), prompt, no_repeat_ngram_size=2)[0]
        self.assertEqual(len(wanted), prompt.input_ids.numel() + 50)
        printed, counts = self.run_example()
        self.assertEqual(printed.rpartition("\n\n[by ")[0], TOKENIZER.decode(wanted))
        self.assertEqual(
            counts,
            {"rocm_dispatch::attention": 50 * LAYERS, "rocm_dispatch::gemm": 50 * (4 * LAYERS + 1)},
        )
        print(f"\nThe same 50 tokens, in {dict(counts)}: {printed!r}")

    def test_nf4_leaves_only_the_output_layer_unquantized(self):
        _, counts = self.run_example("--nf4", "--tokens=1")
        wanted = {"attention": LAYERS, "matmul_4bit": 4 * LAYERS, "gemm": 1}
        self.assertEqual(counts, {f"rocm_dispatch::{name}": wanted[name] for name in wanted})

    def test_a_padded_batch_generates_the_same_50_plainly_greedy_tokens(self):
        prompts = TOKENIZER(
            [PROMPT, "Rain"], return_tensors="pt", padding=True, padding_side="left"
        )
        wanted = greedy(shared_stock(), prompts)
        self.assertEqual(wanted.shape[1], prompts.input_ids.shape[1] + 50)
        ours = shared_ours(generate.MODEL, False)
        self.assertEqual(greedy(ours, prompts).tolist(), wanted.tolist())

    @torch.no_grad()
    def test_nf4_perplexity_is_within_1_percent_of_bitsandbytes(self):
        in_f32 = math.exp(loss(shared_stock(), PASSAGE))
        model = stock(
            quantization_config=BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
        )
        for module in model.modules():  # In evaluation mode, it drops to bf16 on CPUs that have it.
            module.training = type(module).__name__ == "Linear4bit"
        theirs = math.exp(loss(model, PASSAGE))
        ours = math.exp(loss(shared_ours(generate.MODEL, True), PASSAGE))
        print(
            f"\nPerplexity over {PASSAGE.numel()} tokens: {ours:.4f} in NF4, "
            f"{theirs:.4f} in bitsandbytes' NF4, {in_f32:.4f} in f32"
        )
        self.assertAlmostEqual(ours / theirs, 1, delta=0.01)
        self.assertLess(abs(ours - theirs), abs(ours - in_f32))

    def test_20_training_steps_follow_pytorch(self):
        def train(model):
            """In evaluation mode, since the two draw different dropout masks."""
            optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
            for tokens in PASSAGE[0, :80].view(5, 1, 16).repeat(4, 1, 1):
                step = loss(model, tokens)
                step.backward()
                optimizer.step()
                optimizer.zero_grad()
                yield step.item()

        theirs = list(train(stock()))
        with Products() as products:
            ours = list(train(generate.load()))
        worst = max(abs(a - b) for a, b in zip(ours, theirs))
        print(f"\nLoss {ours[0]:.4f} to {ours[-1]:.4f}, at most {worst:.1e} from PyTorch's")
        self.assertEqual({name.split("::")[0] for name in products.counts}, {"rocm_dispatch"})
        self.assertEqual(products.counts["rocm_dispatch::attention_backward"], 20 * LAYERS)
        self.assertLess(sum(ours[-5:]), sum(ours[:5]) / 2)
        self.assertLess(worst, 1e-3)

    def test_two_torchrun_ranks_train_as_one_process_does(self):
        batch, rate = PASSAGE[0, :32].view(2, 16), 0.001
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.json").write_text(json.dumps({"batch": batch.tolist(), "rate": rate}))
            # The ranks meet through files and talk over loopback, so no other interface is used.
            torchrun = [sys.executable, HERE / "torchrun.py", "--nproc-per-node=2"]
            torchrun += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
            torchrun += [f"--rdzv-endpoint={folder}/meeting", "--local-addr=127.0.0.1"]
            env = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
            subprocess.run(
                [*torchrun, HERE / "rank.py", folder], env=os.environ | env, check=True, timeout=600
            )
            ranks = [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(2)]

        model = stock()
        step = loss(model, batch)
        step.backward()
        torch.optim.SGD(model.parameters(), lr=rate).step()
        before, after = step.item(), loss(model, batch).item()
        worst = max(abs(rank["loss"] - after) for rank in ranks)
        print(f"\nTwo ranks: loss {before:.4f} to {after:.4f}, at most {worst:.1e} from PyTorch's")
        self.assertLess(after, before - 0.1)
        self.assertLess(worst, 1e-3)
        self.assertEqual([rank["provider"] for rank in ranks], ["builtin-cpu"] * 2)
        self.assertEqual([rank["threads"] for rank in ranks], [ranks[0]["torch_threads"]] * 2)


if __name__ == "__main__":
    unittest.main()
