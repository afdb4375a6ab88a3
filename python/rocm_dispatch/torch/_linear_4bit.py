"""A linear layer whose weights stay in four bits."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from .. import _native
from .._errors import InvalidArgumentError
from .._four_bit import Quantized, dequantize_4bit, quantize_4bit
from . import _checkpoint
from ._four_bit_operators import join, joined, joined_size, matmul_operator, split
from ._linear import on_rows
from ._nested_scales import NestedScales
from ._operator import operands, runs_directly
from ._packed_linear import PackedLinear

# torch.distributed.checkpoint follows each key of a state dict as a path of attributes.
_BELOW_WEIGHT = {
    **dict.fromkeys(("absmax", "quant_map", "nested_absmax", "nested_quant_map")),
    "quant_state": SimpleNamespace(bitsandbytes__nf4=None, bitsandbytes__fp4=None),
}


def _is_sharded(tensor: Tensor) -> bool:
    """As a DTensor, by fully_shard."""
    return hasattr(tensor, "device_mesh")


def _with_own_storage(part: Tensor) -> Tensor:
    """The same memory. safetensors refuses a tensor that is only part of its storage."""
    if type(part) is not Tensor or part.is_meta or part.numel() == 0:
        return part
    first = part.storage_offset() * part.itemsize
    return part.new_empty(0).set_(part.untyped_storage()[first : first + part.nbytes])


class Linear4bit(PackedLinear):
    """x @ W.T + bias, with W frozen in NF4 or FP4. The input and the bias get gradients.

    Its state dict is that of bitsandbytes' Linear4bit; loading that of a torch.nn.Linear quantizes
    it. It computes in the input's type.

    A call depends only on the parameters and the constructor's arguments, so a captured, traced or
    compiled graph follows load_state_dict. For that, nested scales are expanded when loaded.
    The codes and the scales are one parameter, since each must have a key in the state dict.
    """

    format: str
    blocksize: int
    bias: nn.Parameter | None  # type: ignore[assignment]

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        format: str = "nf4",
        blocksize: int = 64,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """The weights start as zeros."""
        super().__init__(in_features, out_features, dtype)
        # The library checks the format and the block size.
        quantize_4bit(torch.empty(0, dtype=torch.float32, device="cpu"), format, blocksize)
        self.format, self.blocksize = format, blocksize
        self._nested: NestedScales | None = None
        self._source_dtype, self._storage_dtype = self.values_dtype, torch.uint8
        size = joined_size(in_features * out_features, blocksize)
        zeros = torch.zeros(size, dtype=torch.uint8, device=device)
        self.register_parameter("weight", nn.Parameter(zeros, requires_grad=False))
        self.register_parameter("bias", None)
        if bias:
            self.bias = nn.Parameter(torch.zeros(out_features, dtype=dtype, device=device))

    @classmethod
    def from_linear(
        cls, layer: nn.Linear, *, format: str = "nf4", blocksize: int = 64
    ) -> Linear4bit:
        """Quantizes the weight, unless it is bitsandbytes' and already is. Shares the bias."""
        result = cls(layer.in_features, layer.out_features, False, device="meta")
        result.format, result.blocksize = format, blocksize
        entries = layer.state_dict()
        if not _checkpoint.stored_format(entries):
            dense = layer.dequantize() if isinstance(layer, PackedLinear) else layer.weight
            entries = {"weight": dense}
        result._load_entries(entries, assign=True)
        result.values_dtype, result.bias = result._source_dtype, layer.bias
        return result.train(layer.training)

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        weight = super().weight
        if not torch.compiler.is_compiling() and (
            weight is not self._packed or _is_sharded(weight)
        ):
            vars(weight).update(_BELOW_WEIGHT)
        return weight

    @property
    def absmax(self) -> Tensor:
        return self.quantized.absmax

    @property
    def quantized(self) -> Quantized[Tensor]:
        """A view of the weights, as `dequantize_4bit` and `matmul_4bit` take them."""
        packed, *rest = self._weights()
        whole = packed.full_tensor() if _is_sharded(packed) else packed
        return split(joined(whole.detach(), *rest), self._source_dtype)

    def forward(self, input: Tensor) -> Tensor:
        bias, weights = self.bias, self._weights()
        if runs_directly(input, weights[0], bias) and (bias is None or bias.dtype == input.dtype):
            return _native.matmul_4bit(input, joined(*weights), bias, None, None)
        x, bias = operands(input, bias)
        return on_rows(matmul_operator, x, None if bias is None else bias.to(x.dtype), *weights)

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        return dequantize_4bit(self.quantized, dtype or self.values_dtype)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, format={self.format}, blocksize={self.blocksize}, "
            f"nested={self._nested is not None}"
        )

    def _weights(self) -> tuple[Any, ...]:
        shape = [self.out_features, self.in_features]
        return self._parameters["weight"], shape, self.format, self.blocksize

    def _adopt(self, weights: Quantized[Tensor], nested: NestedScales | None, assign: bool) -> None:
        """Makes a new parameter, or else copies to where a graph may be reading."""
        if not assign and (weights.format, weights.blocksize) != (self.format, self.blocksize):
            raise InvalidArgumentError(
                f"weight has format={weights.format!r}, blocksize={weights.blocksize}, but the "
                f"layer format={self.format!r}, blocksize={self.blocksize}; "
                "make the layer to match, or load with assign=True"
            )
        self.format, self.blocksize, self._nested = weights.format, weights.blocksize, nested
        self._source_dtype, self._storage_dtype = weights.dtype, torch.uint8
        own: Any = self._packed
        new = join(weights)
        if _is_sharded(own):
            from torch.distributed.tensor import distribute_tensor

            new = distribute_tensor(new, own.device_mesh, own.placements, src_data_rank=None)
        if assign:
            self.register_parameter("weight", nn.Parameter(new, requires_grad=False))
        else:
            own.copy_(new)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call, unused-ignore]
        if (scales := self._parameters.pop("absmax", None)) is not None:  # Pickled by release 1.0.
            self.values_dtype = self._source_dtype
            self._packed.data = join(Quantized(self._packed, scales, ()))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        weights = self.quantized
        weights.packed, weights.absmax = map(_with_own_storage, (weights.packed, weights.absmax))
        entries = _checkpoint.write(weights, self._nested, self._storage_dtype)
        if self.bias is not None:
            entries["bias"] = self.bias if keep_vars else self.bias.detach()
        destination.update({prefix + key: tensor for key, tensor in entries.items()})

    def _read_weights(
        self, entries: dict[str, Tensor]
    ) -> tuple[Quantized[Tensor], NestedScales | None]:
        wanted, nested = (self.out_features, self.in_features), None
        if format := _checkpoint.stored_format(entries):
            weights, nested = _checkpoint.read(entries, format)
        elif entries["weight"].is_floating_point() and "weight.absmax" not in entries:
            weights = quantize_4bit(entries.pop("weight").detach(), self.format, self.blocksize)
        else:
            raise InvalidArgumentError("weight is packed, but weight.quant_state is missing")
        if weights.shape != wanted:
            raise InvalidArgumentError(f"weight has shape {weights.shape}, but the layer {wanted}")
        return weights, nested

    def _load_entries(self, entries: dict[str, Tensor], assign: bool) -> None:
        """Removes the entries that it uses, and changes nothing unless all are sound."""
        bias = None if self.bias is None else entries.pop("bias", None)
        if bias is not None and bias.shape != (self.out_features,):
            raise InvalidArgumentError(
                f"bias has shape {tuple(bias.shape)}, but the layer ({self.out_features},)"
            )
        if "weight" in entries:
            storage = entries["weight"].dtype if _checkpoint.stored_format(entries) else torch.uint8
            self._adopt(*self._read_weights(entries), assign)
            self._storage_dtype = storage
        if bias is not None and self.bias is not None:
            if assign:
                self.bias = nn.Parameter(bias.detach(), self.bias.requires_grad)
            else:
                self.bias.copy_(bias)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Tensor],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        entries = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        required = ["weight"] if self.bias is None else ["weight", "bias"]
        missing_keys += [prefix + key for key in required if key not in entries]
        assign = local_metadata.get("assign_to_params_buffers", False) or self._packed.is_meta
        try:
            with torch.no_grad():
                self._load_entries(entries, assign)
        except InvalidArgumentError as error:
            error_msgs.append(f"{prefix}{error}")
        else:
            unexpected_keys += [prefix + k for k in entries if k.split(".")[0] not in self._modules]
