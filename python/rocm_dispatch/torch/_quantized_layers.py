"""Layers whose weights stay in a checkpoint's format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from .. import _native
from .._errors import InvalidArgumentError
from .._weights import AnyWeights, Checkpoint, ImportedWeights, dequantize, import_weights
from ._experts import as_int32
from ._linear import on_rows
from ._operator import operands, runs_directly
from ._packed_linear import PackedLinear
from ._quantized_operators import matmul_operator, rows_operator
from ._stored_weights import read_checkpoint

if TYPE_CHECKING:
    from typing_extensions import Self

_DESCRIPTION = ("format", "shape", "layout", "group_size")


def saved_weights(data: Tensor, extra_state: Tensor) -> ImportedWeights[Tensor]:
    """From the two entries that a layer has in a state dict."""
    try:
        described = json.loads(bytes(extra_state.tolist()))
        return ImportedWeights(data=data, **described | {"shape": tuple(described["shape"])})
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"_extra_state is malformed: {error!r}") from error


class _Imported(nn.Module):
    """Holds W frozen, as it was imported. A state dict loads only into a layer of its kind."""

    bias: Any

    def _hold(self, weights: AnyWeights[Tensor], bias: Tensor | None) -> None:
        if isinstance(weights, Checkpoint):
            weights = import_weights(weights)
        self.format, self.shape = weights.format, tuple(weights.shape)
        self.layout, self.group_size = weights.layout, weights.group_size
        if bias is not None and tuple(bias.shape) != self.shape[:-1]:
            raise InvalidArgumentError(
                f"bias has shape {tuple(bias.shape)}; it must be {self.shape[:-1]}"
            )
        self.register_parameter("weight", nn.Parameter(weights.data, requires_grad=False))
        self.register_parameter(
            "bias", bias if bias is None or isinstance(bias, nn.Parameter) else nn.Parameter(bias)
        )

    @classmethod
    def from_tensors(
        cls,
        format: str,
        tensors: Mapping[str, Tensor],
        prefix: str = "",
        *,
        shape: tuple[int, ...] | None = None,
        group_size: int | None = None,
        scale_block: tuple[int, int] | None = None,
    ) -> Self:
        """From the tensors whose names are `prefix` and then the format's own, such as `qweight`.

        The sizes follow from the tensors, but for the shape of GGUF's types, NF4 and FP4.
        """
        if (group_size if format == "fp8" else scale_block) is not None:
            raise InvalidArgumentError("fp8 takes scale_block, and other formats group_size")
        own = {name[len(prefix) :]: tensors[name] for name in tensors if name.startswith(prefix)}
        return cls(read_checkpoint(format, own, shape, group_size, scale_block), own.get("bias"))

    @property
    def imported(self) -> ImportedWeights[Tensor]:
        data: Any = self._parameters["weight"]
        return ImportedWeights(self.format, self.shape, data, self.layout, self.group_size)

    def _stored(self) -> tuple[Any, ...]:
        data = self._parameters["weight"]
        return data, self.format, list(self.shape), self.layout, self.group_size

    def _multiply(self, x: Tensor, experts: Tensor | None) -> Tensor:
        weights, bias = self.imported, self.bias
        if runs_directly(x, weights.data, bias, experts) and (
            bias is None or bias.dtype == x.dtype
        ):
            return _native.matmul_quantized(x, weights, bias, experts, None, None)
        x, bias = operands(x, bias)
        rest = None if bias is None else bias.to(x.dtype), experts, *self._stored()
        return on_rows(matmul_operator, x, *rest) if experts is None else matmul_operator(x, *rest)

    def get_extra_state(self) -> Tensor:
        """What the bytes mean: weights of two formats can have as many."""
        text = json.dumps({name: getattr(self, name) for name in _DESCRIPTION})
        return torch.tensor(list(text.encode()), dtype=torch.uint8, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """It was compared before the weights were replaced."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        own = bytes(self.get_extra_state().tolist())
        stored = state_dict.get(f"{prefix}_extra_state")
        if stored is None or bytes(stored.tolist()) == own:
            super()._load_from_state_dict(state_dict, prefix, *rest)
        else:
            rest[-1].append(
                f"{prefix}weight is of another format or size: {bytes(stored.tolist())!r}, "
                f"where the layer has {own!r}"
            )

    def extra_repr(self) -> str:
        return f"shape={self.shape}, format={self.format}, bias={self.bias is not None}"


def _require_rank(weights: AnyWeights[Tensor], rank: int) -> None:
    if len(weights.shape) != rank:
        raise InvalidArgumentError(
            f"the weights have shape {tuple(weights.shape)}; QuantizedLinear takes (N, K), and "
            "QuantizedExperts (E, N, K)"
        )


class QuantizedLinear(_Imported, PackedLinear):
    """x @ W.T + bias, in the input's type. The input and the bias get gradients."""

    def __init__(
        self,
        weights: AnyWeights[Tensor],
        bias: Tensor | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        _require_rank(weights, 2)
        PackedLinear.__init__(self, weights.shape[1], weights.shape[0], dtype)
        self._hold(weights, bias)

    def forward(self, input: Tensor) -> Tensor:
        return self._multiply(input, None)

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        return dequantize(self.imported, dtype or self.values_dtype)


class QuantizedExperts(_Imported):
    """The same for W (E, N, K), given the experts of each row, as `matmul_quantized` is."""

    def __init__(self, weights: AnyWeights[Tensor], bias: Tensor | None = None) -> None:
        _require_rank(weights, 3)
        super().__init__()
        self._hold(weights, bias)

    def forward(self, input: Tensor, experts: Tensor) -> Tensor:
        return self._multiply(input, as_int32(experts))


class QuantizedEmbedding(_Imported):
    """The rows of W, which must be in tiles and have no group index, as in GGUF's formats."""

    like: Tensor

    def __init__(self, weights: AnyWeights[Tensor], dtype: torch.dtype) -> None:
        super().__init__()
        self._hold(weights, None)
        self.num_embeddings, self.embedding_dim = self.shape
        # It follows Module.to, and so gives the type of the rows.
        self.register_buffer("like", self.imported.data.new_empty(0, dtype=dtype), persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        rows: Tensor = rows_operator(input, self.like.dtype, *self._stored())
        return rows
