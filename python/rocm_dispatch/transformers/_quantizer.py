"""Transformers' hook for loading quantized weights, and for saving them.

Transformers loads the dense weights, and chooses each module's device. Meanwhile a placeholder of
the right size stands where each packed layer will be. The layers are then made one by one.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor, nn
from transformers.core_model_loading import WeightRenaming
from transformers.modeling_utils import load_state_dict
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._errors import Error, UnsupportedError
from ..torch._linear_4bit import Linear4bit
from ..torch._quantized_layers import QuantizedEmbedding, QuantizedExperts, QuantizedLinear
from ..torch._takeover import log
from ._plan import Target, plan, quantizable
from ._recipe import Recipe
from ._saving import count_parameters, describe_for_saving
from ._stored_layer import StoredLayer, linear_of, stored_layers, weights_of

_HIDDEN = "packed_by_rocm_dispatch"


class PackedConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """It is saved as the method's name alone, since each layer then describes itself."""

    def __init__(
        self, recipe: Recipe | None = None, tensors: dict[str, Tensor] | None = None, **_: Any
    ) -> None:
        self.quant_method = "rocm_dispatch"
        self.recipe, self.tensors = recipe or Recipe("rocm_dispatch"), tensors

    def to_dict(self) -> dict[str, Any]:
        return {"quant_method": self.quant_method}

    def __deepcopy__(self, memo: Any) -> PackedConfig:
        return PackedConfig(self.recipe)


class _Placeholder(nn.Module):
    def __init__(self, size: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.out_features, self.in_features = shape[-2:]
        reserved = torch.empty(size, dtype=torch.uint8, device="meta")
        self.register_parameter(_HIDDEN, nn.Parameter(reserved, requires_grad=False))
        # A model's _init_weights reaches for these, and leaves alone whatever has the flag.
        self.weight = self.bias = torch.empty(0, 0, device="meta")
        for each in (self, self.weight):
            vars(each)["_is_hf_initialized"] = True


class _Hide(WeightRenaming):  # type: ignore[misc]
    """Keeps the packed layers' tensors from Transformers' loader."""

    def __init__(self, keys: set[str]) -> None:
        super().__init__(_HIDDEN, _HIDDEN)
        self.keys = keys

    def rename_source_key(self, source_key: str) -> tuple[str, None]:
        return _HIDDEN if source_key in self.keys else source_key, None


def _put(model: Any, name: str, module: nn.Module) -> None:
    owner, _, leaf = name.rpartition(".")
    parent = model.get_submodule(owner)
    hook = getattr(getattr(parent, leaf), "_hf_hook", None)
    parent._parameters.pop(leaf, None)  # A module is replaced where it stands: order may matter.
    setattr(parent, leaf, module.train(parent.training))
    if hook is not None and not isinstance(module, nn.ModuleList):
        from accelerate.hooks import add_hook_to_module

        add_hook_to_module(module, hook)


def _build(target: Target, recipe: Recipe, device: torch.device) -> nn.Module:
    parts = [[part[e] for e in sorted(part)] for _, part in sorted(target.parts.items())]
    shape, dense = target.part_shape(), target.dense
    if len(shape) == 3:
        return nn.ModuleList(QuantizedExperts(weights_of(p, shape, recipe, device)) for p in parts)
    if isinstance(dense, nn.Embedding):
        return QuantizedEmbedding(weights_of(parts[0], shape, recipe, device), dense.weight.dtype)
    like = nn.Linear(shape[1], shape[0], dense.bias is not None, "meta", dense.weight.dtype)
    return linear_of(parts[0][0], like, recipe, device)


def _quantize_the_rest(model: Any, recipe: Recipe) -> None:
    """What Transformers had to load dense, to split, join or transpose it."""
    left = []
    for name in sorted(quantizable(model)):
        module = model.get_submodule(name)
        for leaf, weight in list(module.named_parameters(recurse=False)):
            is_loaded = getattr(weight, "_is_hf_initialized", False) and weight.is_floating_point()
            if not is_loaded or weight.dim() < 2 or leaf.endswith("bias"):
                continue
            rows = weight.data.mT if getattr(module, "is_transposed", False) else weight.data
            if type(module) is nn.Linear:
                _put(model, name, Linear4bit.from_linear(module, format=recipe.method))
            elif hasattr(module, "is_transposed") and rows.dim() == 3 and rows.shape[2] % 32 == 0:
                parts = {0: {0: StoredLayer(name, "dense", {"weight": rows}, [])}}
                target = Target(name, module, tuple(rows.shape), parts)
                _put(model, f"{name}.{leaf}", _build(target, recipe, weight.device))
            elif "Expert" in type(module).__name__ or isinstance(module, nn.Linear):
                left.append(f"{name}.{leaf}")
    if left:
        log.warning("rocm_dispatch cannot quantize %s and %d like it", left[0], len(left) - 1)


class PackedQuantizer(HfQuantizer):  # type: ignore[misc]
    is_trainable = True
    is_compileable = True

    def is_serializable(self) -> bool:
        return True

    def validate_environment(self, *args: Any, device_map: Any = None, **kwargs: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise UnsupportedError("device_map offloads modules, which packed weights do not allow")

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str] | None = None, **kwargs: Any
    ) -> None:
        self._files = checkpoint_files or []

    def update_weight_conversions(self, weight_conversions: list[Any], model: Any) -> list[Any]:
        """The plan is made here, where the renamings are known. The files are only mapped."""
        if getattr(model, "is_loaded_in_4bit", False):  # An adapter is being loaded.
            return weight_conversions
        config = self.quantization_config
        tensors, config.tensors = config.tensors or {}, None
        for file in self._files:
            tensors |= load_state_dict(file)
        layers = stored_layers(tensors, config.recipe)
        self._targets = plan(model, weight_conversions, layers, config.recipe)
        self._conv1d = [name for name, each in self._targets.items() if type(each.dense) is Conv1D]
        keys = {key for each in self._targets.values() for l in each.layers() for key in l.keys}
        self._untie(model)
        for name, target in self._targets.items():
            if len(target.shape) == 3 and target.dense.config._experts_implementation != (
                "rocm_dispatch"
            ):
                raise UnsupportedError('packed experts need experts_implementation="rocm_dispatch"')
            _put(
                model,
                name,
                _Placeholder(sum(layer.size() for layer in target.layers()), target.shape),
            )
        for name, source in self._heads.items():
            _put(model, name, _Placeholder(0, self._targets[source].shape))
        for kind in ("missing", "unexpected"):
            attribute = f"_keys_to_ignore_on_load_{kind}"
            setattr(model, attribute, {*(getattr(model, attribute) or ()), _HIDDEN})
        return [_Hide(keys), *weight_conversions]

    def _untie(self, model: Any) -> None:
        """Notes the output layers that share a packed embedding. Other packed layers share nothing."""
        self._heads: dict[str, str] = {}
        for pair in list(model.all_tied_weights_keys.items()):
            head, source = (key.removesuffix(".weight") for key in pair)
            if not {head, source} & self._targets.keys():
                continue
            del model.all_tied_weights_keys[pair[0]]
            own = self._targets.get(head)
            if own is not None and own.layers()[0].tensors.keys() != {"_extra_state"}:
                model.config.tie_word_embeddings = False
            elif getattr(model.get_submodule(head), "bias", None) is None:
                self._heads[head] = source
                self._targets.pop(head, None)
            else:
                raise UnsupportedError(f"{head} has a bias, and shares the packed {source}")

    def _process_model_after_weight_loading(self, model: Any, **kwargs: Any) -> Any:
        recipe, targets = self.quantization_config.recipe, self._targets
        del self._targets  # They keep the files mapped.
        for name, target in targets.items():
            device = model.get_submodule(name)._parameters.pop(_HIDDEN).device
            try:
                _put(model, name, _build(target, recipe, device))
            except Error as error:
                raise type(error)(f"{target.layers()[0].name}: {error}") from None
        for name, source in self._heads.items():
            embedding = model.get_submodule(source)
            head = QuantizedLinear(embedding.imported, dtype=embedding.like.dtype)
            head.register_parameter("weight", embedding.weight)
            _put(model, name, head)
            model.all_tied_weights_keys[f"{name}.weight"] = f"{source}.weight"
        if recipe.quantizes:
            _quantize_the_rest(model, recipe)
        for module in model.modules():
            module._is_hf_initialized = True
        model._weight_conversions = []  # They could not be undone on packed tensors.
        # PEFT enables gradient checkpointing only if this is set, and Transformers would then
        # import bitsandbytes to count parameters.
        model.is_loaded_in_4bit = True
        model.num_parameters = functools.partial(count_parameters, model)
        return model

    def get_state_dict_and_metadata(self, model: Any) -> tuple[None, dict[str, str]]:
        settings = describe_for_saving(model, self._conv1d)
        if settings is not None:
            model.config.quantization_config = settings
        else:
            self.remove_quantization_config(model)
            model.is_loaded_in_4bit = False
        return None, {}
