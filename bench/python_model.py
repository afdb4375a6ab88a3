"""Tokens a second for a model in Transformers, beside stock PyTorch and bitsandbytes in one run.

PYTHONPATH=python python bench/python_model.py [MODEL]
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from rocm_dispatch.transformers import from_pretrained

ROUNDS, PROMPT, STEPS = 5, 512, 32
DEVICE = "cuda" if torch.version.hip and torch.cuda.is_available() else "cpu"


def speed(tokens: int, work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work().sum().item()  # It waits for a GPU.
    return tokens / (time.perf_counter() - start)


@torch.inference_mode()
def prefill_and_decode(model: Any) -> tuple[float, float]:
    """Decoding is greedy, after a short prompt."""
    prompt = torch.arange(PROMPT, device=DEVICE)[None]
    prefill = speed(PROMPT, lambda: model(prompt, logits_to_keep=1).logits)
    start = model(prompt[:, :16], logits_to_keep=1)

    def decode() -> Any:
        step = start
        for _ in range(STEPS):
            step = model(step.logits.argmax(-1), cache=step.cache)
        return step.logits

    return prefill, speed(STEPS, decode)


def compare(name: str, ours: Any, theirs: Any) -> None:
    rounds = [[prefill_and_decode(model) for model in (ours, theirs)] for _ in range(ROUNDS + 1)]
    for at, phase in enumerate((f"prefill of {PROMPT}", "decoding")):
        a, b = (statistics.median(each[at] for each in model) for model in zip(*rounds[1:]))
        print(f"{f'{name}, {phase}':28}{a:10.1f}{b:10.1f}{a / b:9.2f}x", flush=True)


def main(name: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    auto, options = AutoModelForCausalLM, {"dtype": torch.bfloat16, "device_map": DEVICE}
    nf4 = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
    )
    print(f"{'':28}{'ours':>10}{'theirs':>10}")
    for label, quantize, settings in (("bf16", None, None), ("NF4", "nf4", nf4)):
        theirs = auto.from_pretrained(
            name, quantization_config=settings, use_kernels=False, **options
        )
        compare(label, from_pretrained(auto, name, quantize=quantize, **options), theirs)


if __name__ == "__main__":
    main(*sys.argv[1:])
