"""Generates text with a Hugging Face model whose attention and linear layers use rocm_dispatch.

With rocm_dispatch, torch and transformers installed:
python generate.py "The old lighthouse" --nf4
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import rocm_dispatch
from rocm_dispatch.transformers import from_pretrained

MODEL = "distilbert/distilgpt2"


def load(name: str = MODEL, nf4: bool = False) -> Any:
    """The checkpoint may also be one that is already quantized."""
    quantize = "nf4" if nf4 else None
    return from_pretrained(AutoModelForCausalLM, name, quantize=quantize, dtype=torch.float32)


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
