"""What lets a layer with packed weights pass for torch.nn.Linear, as PEFT requires."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import UnsupportedError
from ._lazy_tensor import LazyTensor
from ._linear import Linear, change_class, linear


class UnpackedLinear(Linear):
    """What a packed layer becomes when its values are written. It computes in the input's type."""

    def forward(self, input: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(input.dtype)
        return linear(input, self.weight.to(input.dtype), bias)


class _Values(LazyTensor):
    """The dense weights of a layer."""

    layer: Any

    @staticmethod
    def __new__(cls, layer: PackedLinear) -> _Values:  # noqa: PYI034
        shape = layer.out_features, layer.in_features
        result = Tensor._make_wrapper_subclass(
            cls, shape, dtype=layer.values_dtype, device=layer.packed.device
        )
        result.layer = layer
        return result

    def values_for(self, operation: Any, written: bool) -> Tensor:
        if isinstance(self.layer, PackedLinear):
            if operation.is_view:  # What is written through one would be lost.
                raise UnsupportedError("packed weights have no views; use layer.dequantize()")
            if not written:
                return self.layer.dequantize(self.dtype)
            self.layer.unpack()
        dense: Tensor = self.layer.weight.data
        return dense


class _PackedWeight(nn.Parameter):
    """A layer's packed bytes, whose `data` is where PEFT adds an adapter that it merges."""

    layer: Any

    @property
    def data(self) -> Tensor:
        if isinstance(self.layer, PackedLinear):
            return _Values(self.layer)
        dense: Tensor = self.layer.weight.data
        return dense

    @data.setter
    def data(self, tensor: Tensor) -> None:
        if isinstance(tensor, _Values):
            if tensor.layer is self.layer:  # The last step of `weight.data += delta`.
                return
            tensor = tensor.clone()
        if tensor.is_floating_point() and isinstance(self.layer, PackedLinear):
            self.layer.unpack()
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
    def packed(self) -> Tensor:
        return self._parameters["weight"]  # type: ignore[return-value]

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        # Whatever goes through the parameters, such as DDP, sees an ordinary one.
        if "weight" not in self._parameters:
            raise AttributeError("weight")
        if torch.compiler.is_compiling() or type(self.packed) is not nn.Parameter:
            return self.packed
        weight = Tensor._make_subclass(_PackedWeight, self.packed.detach())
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

    def unpack(self) -> None:
        """Turns into a dense layer, in place. Quantizing again would lose most of an adapter."""
        self._parameters["weight"] = nn.Parameter(self.dequantize(), requires_grad=False)
        change_class(self, UnpackedLinear)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self.values_dtype = fn(torch.empty(0, dtype=self.values_dtype, device="cpu")).dtype
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call, unused-ignore]
