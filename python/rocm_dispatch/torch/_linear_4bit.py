"""A linear layer whose weights stay in four bits."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import InvalidArgumentError
from .._four_bit import Quantized, dequantize_4bit, matmul_4bit, quantize_4bit
from . import _checkpoint
from ._linear import gemm_operator, on_rows
from ._nested_scales import NestedScales
from ._operator import define, operands

_WEIGHTS = "Tensor packed, Tensor absmax, SymInt[] shape, str format, int blocksize"


def _quantized(
    packed: Tensor, absmax: Tensor, shape: list[int], format: str, blocksize: int
) -> Quantized[Tensor]:
    return Quantized(packed, absmax.view(torch.float32), tuple(shape), format, blocksize)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[2:4])
    ctx.format = inputs[4:]


def _backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
    dx = None
    if ctx.needs_input_grad[0]:
        weights = _dequantize_operator(dout.dtype, *ctx.saved_tensors, *ctx.format)
        dx = gemm_operator(dout, weights, None)
    dbias = dout.sum(0) if ctx.needs_input_grad[1] else None
    return dx, dbias, *[None] * (len(ctx.needs_input_grad) - 2)


_matmul_operator = define(
    "matmul_4bit",
    f"(Tensor x, Tensor? bias, {_WEIGHTS}) -> Tensor",
    run=lambda x, bias, *weights: matmul_4bit(x, _quantized(*weights), bias),
    allocate=lambda x, bias, *weights: x.new_empty(x.shape[0], _quantized(*weights).shape[0]),
    save=_save,
    backward=_backward,
)
_dequantize_operator = define(
    "dequantize_4bit",
    f"(ScalarType dtype, {_WEIGHTS}) -> Tensor",
    run=lambda dtype, *weights: dequantize_4bit(_quantized(*weights), dtype),
    allocate=lambda dtype, *weights: weights[0].new_empty(_quantized(*weights).shape, dtype=dtype),
)


class Linear4bit(nn.Module):
    """x @ W.T + bias, with W frozen in NF4 or FP4. The input and the bias get gradients.

    Its state dict is that of bitsandbytes' Linear4bit; loading that of a torch.nn.Linear quantizes
    it. It computes in the input's type.

    A call depends only on the parameters and the constructor's arguments, so a captured, traced or
    compiled graph follows load_state_dict. For that, nested scales are expanded when loaded.
    """

    format: str
    blocksize: int
    weight: nn.Parameter
    absmax: nn.Parameter
    """The bits of f32 scales, as integers, which Module.half() and its kin leave alone."""
    bias: nn.Parameter | None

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
        super().__init__()
        # The library checks the format and the block size.
        quantize_4bit(torch.empty(0, dtype=torch.float32, device="cpu"), format, blocksize)
        self.in_features, self.out_features = in_features, out_features
        count = in_features * out_features
        zeros = Quantized(
            torch.zeros((count + 1) // 2, dtype=torch.uint8, device=device),
            torch.zeros(-(-count // blocksize), dtype=torch.float32, device=device),
            (out_features, in_features),
            format,
            blocksize,
            dtype or torch.get_default_dtype(),
        )
        self._adopt(zeros)
        self.register_parameter("bias", None)
        if bias:
            self.bias = nn.Parameter(torch.zeros(out_features, dtype=dtype, device=device))

    @classmethod
    def from_linear(
        cls, layer: nn.Linear, *, format: str = "nf4", blocksize: int = 64
    ) -> Linear4bit:
        """Quantizes the weight, and shares the bias."""
        result = cls(layer.in_features, layer.out_features, bias=False, device="meta")
        result._adopt(quantize_4bit(layer.weight.detach(), format, blocksize))
        result.bias = layer.bias
        return result.train(layer.training)

    @property
    def quantized(self) -> Quantized[Tensor]:
        """A view of the weights, as `dequantize_4bit` and `matmul_4bit` take them."""
        return replace(_quantized(*self._weights()), dtype=self._source_dtype)

    def forward(self, input: Tensor) -> Tensor:
        x, bias = operands(input, self.bias)
        bias = None if bias is None else bias.to(x.dtype)
        return on_rows(_matmul_operator, x, bias, *self._weights())

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, format={self.format}, blocksize={self.blocksize}, "
            f"nested={self._nested is not None}"
        )

    def _weights(self) -> tuple[Any, ...]:
        shape = [self.out_features, self.in_features]
        return self.weight, self.absmax, shape, self.format, self.blocksize

    def _adopt(
        self, weights: Quantized[Tensor], nested: NestedScales | None = None, assign: bool = True
    ) -> None:
        """Takes the tensors themselves, or else copies them to where a graph may be reading."""
        if not assign and (weights.format, weights.blocksize) != (self.format, self.blocksize):
            raise InvalidArgumentError(
                f"weight has format={weights.format!r}, blocksize={weights.blocksize}, but the "
                f"layer format={self.format!r}, blocksize={self.blocksize}; "
                "make the layer to match, or load with assign=True"
            )
        self.format, self.blocksize, self._nested = weights.format, weights.blocksize, nested
        self._source_dtype, self._storage_dtype = weights.dtype, torch.uint8
        scales = weights.absmax.view(torch.int32)
        for name, tensor in (("weight", weights.packed), ("absmax", scales)):
            if assign:
                setattr(self, name, nn.Parameter(tensor, requires_grad=False))
            else:
                getattr(self, name).copy_(tensor)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        entries = _checkpoint.write(self.quantized, self._nested, self._storage_dtype)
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
        assign = local_metadata.get("assign_to_params_buffers", False) or self.weight.is_meta
        try:
            with torch.no_grad():
                self._load_entries(entries, assign)
        except InvalidArgumentError as error:
            error_msgs.append(f"{prefix}{error}")
        else:
            unexpected_keys += [prefix + k for k in entries if k.split(".")[0] not in self._modules]
