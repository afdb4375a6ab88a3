"""Generates text with a Hugging Face model whose attention and linear layers use rocm_dispatch.

With rocm_dispatch, torch and transformers installed:
python generate.py "The old lighthouse" --nf4
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

import rocm_dispatch.transformers
from rocm_dispatch.torch import Linear, Linear4bit

MODEL = "distilbert/distilgpt2"


def as_linear(layer: Any) -> nn.Linear:
    """GPT-2's Conv1D is a linear layer with its weight transposed."""
    if isinstance(layer, nn.Linear):
        return layer
    linear = nn.Linear(layer.nx, layer.nf, device="meta")
    linear.weight, linear.bias = nn.Parameter(layer.weight.detach().T.contiguous()), layer.bias
    return linear


def replace_linears(model: nn.Module, convert: Callable[[nn.Linear], nn.Module]) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, (nn.Linear, Conv1D)):
            model.set_submodule(name, convert(as_linear(layer)))


def load(name: str = MODEL, nf4: bool = False) -> Any:
    # With use_kernels, Transformers would download kernels of its own for some layers.
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="rocm_dispatch", use_kernels=False
    )
    if nf4:  # As is usual, the output layer is not quantized.
        replace_linears(model.base_model, Linear4bit.from_linear)
    replace_linears(model, Linear.from_linear)
    return model.eval()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Continues a prompt, greedily.")
    parser.add_argument("prompt", nargs="?", default="The old lighthouse keeper climbed")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--tokens", type=int, default=50)
    parser.add_argument("--nf4", action="store_true", help="quantize the linear layers")
    options = parser.parse_args(arguments)

    device = "cuda" if torch.version.hip and torch.cuda.is_available() else "cpu"
    model = load(options.model, options.nf4).to(device)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(options.prompt, return_tensors="pt").to(device)
    tokens = model.generate(
        **prompt,
        max_new_tokens=options.tokens,
        do_sample=False,
        no_repeat_ngram_size=2,  # A small model soon loops otherwise.
        pad_token_id=tokenizer.eos_token_id,
    )
    print(tokenizer.decode(tokens[0]))
    print(f"\n[by {rocm_dispatch.last_provider()}]")


if __name__ == "__main__":
    main()
