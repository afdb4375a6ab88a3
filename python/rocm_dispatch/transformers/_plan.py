"""Which of a model's modules a checkpoint's packed layers are for."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from transformers import PreTrainedModel
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    apply_renamings,
    rename_source_key,
)
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import HfQuantizer
from transformers.quantizers.quantizers_utils import should_convert_module

from .._errors import UnsupportedError
from ._recipe import Recipe
from ._stored_layer import StoredLayer


@dataclass
class Target:
    """A module, or a parameter that holds experts."""

    name: str
    dense: Any
    """What the model has there, on `meta`."""
    shape: tuple[int, ...]
    """(N, K) or (E, N, K), with all parts together."""
    parts: dict[int, dict[int, StoredLayer]] = field(default_factory=dict)
    """By their order along N, then by expert."""

    def layers(self) -> list[StoredLayer]:
        return [layer for part in self.parts.values() for layer in part.values()]

    def part_shape(self) -> tuple[int, ...]:
        *experts, n, k = self.shape
        return (*experts, n // len(self.parts), k)


def quantizable(model: Any) -> set[str]:
    """The modules, but for the heads and those that the model keeps in full precision."""
    kept = [*(model._keep_in_fp32_modules or ()), *(model._keep_in_fp32_modules_strict or ())]
    skipped = HfQuantizer.get_modules_to_not_convert(model, None, kept)
    body = set(model.base_model.modules())
    return {
        name
        for name, module in model.named_modules()
        if module in body and should_convert_module(name, skipped)
    }


def is_linear(module: nn.Module) -> bool:
    """Other subclasses may compute something else."""
    return type(module) in (nn.Linear, Conv1D) or type(module).__name__ == "FalconLinear"


def _stacks_experts(converter: Any) -> bool:
    steps = [(type(step).__name__, getattr(step, "dim", None)) for step in converter.operations]
    return steps in ([("MergeModulelist", 0)], [("MergeModulelist", 0), ("Concatenate", 1)])


class _Planner:
    def __init__(self, model: Any, conversions: list[Any], recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.known = model.state_dict()
        self.renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        self.converters = [each for each in conversions if isinstance(each, WeightConverter)]
        self.allowed = quantizable(model) if recipe.quantizes else None
        self.targets: dict[str, Target] = {}

    def _locate(self, layer: StoredLayer) -> tuple[str, int, int] | None:
        """The parameter that it would be if it were dense; its part of that, and its expert."""
        prefix = self.model.base_model_prefix
        stem, _, last = layer.name.rpartition(".")
        candidates = [(f"{layer.name}.weight", 0), (layer.name, 0)]
        if layer.format == "imported" and last.isdigit():
            candidates.append((stem, int(last)))
        converters = [] if layer.format == "imported" else self.converters
        for key, part in candidates:
            name, pattern = rename_source_key(key, self.renamings, converters, prefix, self.known)
            if name not in self.known:  # It may have been saved under the model's own name.
                name, pattern = rename_source_key(key, [], [], prefix, self.known)
            if name not in self.known:
                continue
            if pattern is None:
                return name, part, 0
            converter = next(each for each in self.converters if pattern in each.source_patterns)
            if _stacks_experts(converter):
                expert = int(re.findall(r"\.(\d+)\.", key)[-1])
                return name, converter.source_patterns.index(pattern), expert
            if not self.recipe.quantizes:
                raise UnsupportedError(
                    f"{layer.name} is quantized, but Transformers rearranges it into {name}"
                )
            break
        return None

    def _target(self, parameter: str, layer: StoredLayer) -> Target | None:
        owner, _, leaf = parameter.rpartition(".")
        module, shape = self.model.get_submodule(owner), tuple(self.known[parameter].shape)
        if self.allowed is not None and owner not in self.allowed:
            return None
        if leaf == "weight" and is_linear(module):
            return Target(owner, module, shape[::-1] if type(module) is Conv1D else shape)
        if type(module) is nn.Embedding and self.recipe.method in ("gguf", "rocm_dispatch"):
            return Target(owner, module, shape)
        if len(shape) == 3 and hasattr(module, "is_transposed"):
            shape = (shape[0], shape[2], shape[1]) if module.is_transposed else shape
            if not self.recipe.quantizes or shape[2] % 32 == 0:
                return Target(parameter, module, shape)
        if self.recipe.quantizes:
            return None
        raise UnsupportedError(f"{layer.name} is quantized, but is for a {type(module).__name__}")

    def _require_unused(self, layer: StoredLayer) -> None:
        """A head, a tower or a block that the model lacks is left for Transformers to report."""
        name, prefix = apply_renamings(layer.name, self.renamings), self.model.base_model_prefix
        for path in (name, name.removeprefix(f"{prefix}."), f"{prefix}.{name}"):
            module = self.model
            for step in path.split("."):
                if step not in module._modules:
                    break
                module = module._modules[step]
            if not isinstance(module, (PreTrainedModel, nn.ModuleList)):
                raise UnsupportedError(
                    f"{layer.name} is quantized, but has no place in {type(module).__name__}"
                )

    def add(self, layer: StoredLayer) -> None:
        if (place := self._locate(layer)) is None:
            if not self.recipe.quantizes:
                self._require_unused(layer)
        elif target := self._target(place[0], layer):
            target = self.targets.setdefault(target.name, target)
            target.parts.setdefault(place[1], {})[place[2]] = layer


def _check(target: Target) -> None:
    if sorted(target.parts) != list(range(len(target.parts))):
        raise UnsupportedError(f"only some parts of {target.name} are quantized")
    shape = target.part_shape()
    for part in target.parts.values():
        is_whole = part.keys() == {0} and (len(shape) == 2 or not part[0].name.count(".experts.0."))
        if not is_whole and sorted(part) != list(range(shape[0])):
            raise UnsupportedError(f"only {len(part)} experts of {target.name} are quantized")
        if len({(layer.format, *sorted(layer.tensors)) for layer in part.values()}) > 1:
            raise UnsupportedError(f"the experts of {target.name} differ in format")
        own = shape if is_whole else shape[1:]
        flipped = type(target.dense) is Conv1D or getattr(target.dense, "is_transposed", False)
        for layer in part.values():
            if len(shape) == 3 and "bias" in layer.tensors and layer.tensors.pop("bias").any():
                raise UnsupportedError(f"{layer.name} has a bias of its own")
            if layer.format == "dense" and flipped and is_whole:
                layer.tensors["weight"] = layer.tensors["weight"].mT
            layer.check(own)


def plan(
    model: Any, conversions: list[Any], layers: list[StoredLayer], recipe: Recipe
) -> dict[str, Target]:
    planner = _Planner(model, conversions, recipe)
    for layer in layers:
        planner.add(layer)
    for target in planner.targets.values():
        _check(target)
    if not planner.targets and not recipe.quantizes and recipe.method != "gguf":
        raise UnsupportedError(f"the checkpoint has no {recipe.method} layer that this model has")
    return planner.targets
