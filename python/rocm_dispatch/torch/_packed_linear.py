"""What lets a layer with packed weights pass for torch.nn.Linear, as PEFT requires."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from ._linear import Linear, change_class, linear


class UnpackedLinear(Linear):
    """What a packed layer becomes when its values are written. It computes in the input's type."""

    def forward(self, input: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(input.dtype)
        return linear(input, self.weight.to(input.dtype), bias)


class _Values(Tensor):
    """A dense copy of a layer's weights, or a view of one. Once written, it replaces them."""

    layer: Any
    whole: Tensor

    @staticmethod
    def of(layer: Any, whole: Tensor, part: Tensor) -> Tensor:
        values = part.as_subclass(_Values)
        values.layer, values.whole = layer, whole
        return values

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            for each in tree_leaves((args, kwargs)):
                if isinstance(each, _Values):
                    if each._version > 0 and isinstance(each.layer, PackedLinear):
                        each.layer._unpack(each.whole)
                    result = tree_map_only(Tensor, each._follow, result)
        return result

    def _follow(self, result: Tensor) -> Tensor:
        if type(result) is Tensor and torch._C._is_alias_of(result, self.whole):  # type: ignore[attr-defined]
            return _Values.of(self.layer, self.whole, result)
        return result


class _PackedWeight(nn.Parameter):
    """A layer's packed bytes, whose `data` is where PEFT adds an adapter that it merges."""

    layer: Any

    @property
    def data(self) -> Tensor:
        if not isinstance(self.layer, PackedLinear):
            return self.layer.weight.data  # type: ignore[no-any-return]
        with torch.inference_mode(False):  # Or its writes would not be counted.
            dense = self.layer.dequantize()
            return _Values.of(self.layer, dense, dense)

    @data.setter
    def data(self, tensor: Tensor) -> None:
        if tensor.is_floating_point() and isinstance(self.layer, PackedLinear):
            self.layer._unpack(self.layer.dequantize())
        self.layer._parameters["weight"].data = tensor


class PackedLinear(nn.Linear):
    """Its parameter `weight` is frozen bytes. Writing to `weight.data` makes the layer dense."""

    values_dtype: torch.dtype
    """The type that its weights would have if they were dense."""

    def __init__(self, in_features: int, out_features: int, dtype: torch.dtype | None) -> None:
        nn.Module.__init__(self)
        self.in_features, self.out_features = in_features, out_features
        self.values_dtype = dtype or torch.get_default_dtype()

    @property
    def _packed(self) -> Tensor:
        return self._parameters["weight"]  # type: ignore[return-value]

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        # Whatever goes through the parameters, such as DDP, sees an ordinary one.
        if "weight" not in self._parameters:
            raise AttributeError("weight")
        if torch.compiler.is_compiling() or type(self._packed) is not nn.Parameter:
            return self._packed
        weight = Tensor._make_subclass(_PackedWeight, self._packed.detach())
        weight.layer = self
        return weight

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        if isinstance(param, _PackedWeight):
            param = param.layer._parameters["weight"]
        super().register_parameter(name, param)

    def reset_parameters(self) -> None:
        """The weights are a checkpoint's, and are never drawn."""

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        """A dense copy of the weights."""
        raise NotImplementedError

    def _unpack(self, values: Tensor) -> None:
        """Turns into a dense layer, in place. Quantizing again would lose most of an adapter."""
        self._parameters["weight"] = nn.Parameter(values.data, requires_grad=False)
        change_class(self, UnpackedLinear)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self.values_dtype = fn(torch.empty(0, dtype=self.values_dtype, device="cpu")).dtype
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call, unused-ignore]
