"""The names under which each kind of checkpoint keeps a layer's tensors."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from .._errors import InvalidArgumentError
from .._weights import Checkpoint

# For each of Checkpoint's tensors, the names that it may have. Any other format has a `weight`.
_Names = dict[str, tuple[str, ...]]
_PACKED: _Names = {"codes": ("qweight",), "scales": ("scales",), "zeros": ("qzeros",)}
_GPTQ: _Names = {**_PACKED, "group_index": ("g_idx",)}
_BLOCKWISE = {"codes": ("weight",), "scales": ("absmax", "weight.absmax")}
_NAMES: dict[str, _Names] = {
    "awq": _PACKED,
    "gptq": _GPTQ,
    "gptq_v2": _GPTQ,
    "pack_quantized": {
        "codes": ("weight_packed",),
        "scales": ("weight_scale",),
        "zeros": ("weight_zero_point",),
        "group_index": ("weight_g_idx",),
    },
    "mxfp4": {"codes": ("blocks",), "scales": ("scales",)},
    "fp8": {"codes": ("weight",), "scales": ("weight_scale_inv", "weight_scale")},
    "nf4": _BLOCKWISE,
    "fp4": _BLOCKWISE,
}
_OPTIONAL = {"group_index", "weight_zero_point"}


def _names_in(format: str) -> _Names:
    return _NAMES.get(format, {"codes": ("weight",)})


def tensor_names(format: str) -> list[str]:
    """All that a layer may have, starting with its codes."""
    return [name for names in _names_in(format).values() for name in names]


def group_axis(format: str) -> int:
    """The dimension of the scales that runs along K."""
    return -2 if format == "awq" or format.startswith("gptq") else -1


def shape_of(format: str, codes: Tensor, tensors: Mapping[str, Tensor]) -> tuple[int, ...]:
    shape = tuple(codes.shape)
    if format == "mxfp4" and len(shape) >= 3:
        return (*shape[:-2], 32 * shape[-2])
    if len(shape) >= 2:
        *experts, rows, columns = shape
        if format == "awq":
            return (*experts, 8 * columns, rows)
        if format.startswith("gptq"):
            return (*experts, columns, 8 * rows)
        if format == "pack_quantized":
            stored = tensors.get("weight_shape")
            return (*experts, rows, 8 * columns if stored is None else int(stored.flatten()[-1]))
        if format in ("fp8", "dense"):
            return shape
    raise InvalidArgumentError(f"codes of shape {shape} do not tell that of {format}; pass shape=")


def _fp8_extent(size: int, count: int) -> int:
    """What a scale is for along one axis: all of it, one row, or else the usual 128."""
    if count in (1, size):
        return size // max(count, 1)
    if count == -(-size // 128) and (size % count != 0 or size == 128 * count):
        return 128
    raise InvalidArgumentError(
        f"{count} scales along {size} weights do not tell their blocks; pass scale_block="
    )


def _fp8_scales(shape: tuple[int, ...], scales: Tensor) -> Tensor:
    """With a dimension for each of the weights'."""
    if scales.dim() == len(shape):
        return scales
    if scales.numel() == 1:
        return scales.reshape(()).expand(*shape[:-2], 1, 1)
    if tuple(scales.shape) not in (shape[:-1], shape[:-2], (*shape[:-2], 1)):
        raise InvalidArgumentError(
            f"scales of shape {tuple(scales.shape)} are not one for each matrix or row of {shape}"
        )
    return scales.reshape(*shape[:-2], -1, 1)


def _by_rows(flat: Tensor, shape: tuple[int, ...]) -> Tensor:
    if flat.numel() % max(math.prod(shape[:-1]), 1) != 0:
        raise InvalidArgumentError(
            f"{flat.numel()} codes or scales are not as many for each row of {shape}; "
            "Linear4bit takes blocks that cross rows"
        )
    return flat.reshape(*shape[:-1], -1)


def _even_out_groups(checkpoint: Checkpoint[Tensor], axis: int) -> None:
    """Where the last group is short, smaller ones that repeat the scales give the same values."""
    k, size = checkpoint.shape[-1], checkpoint.group_size
    checkpoint.group_size = math.gcd(k, size)
    groups = torch.arange(0, k, checkpoint.group_size, device=checkpoint.codes.device) // size
    for name in ("scales", "zeros"):
        if (tensor := getattr(checkpoint, name)) is not None:
            if tensor.dim() < 2 or tensor.shape[axis] != -(-k // size):
                raise InvalidArgumentError(
                    f"{name} of shape {tuple(tensor.shape)} are not for groups of {size} in K = {k}"
                )
            setattr(checkpoint, name, tensor.index_select(axis, groups))


def read_checkpoint(
    format: str,
    tensors: Mapping[str, Tensor],
    shape: tuple[int, ...] | None,
    group_size: int | None,
    scale_block: tuple[int, int] | None,
) -> Checkpoint[Tensor]:
    found: dict[str, Tensor] = {}
    for role, names in _names_in(format).items():
        name = next((name for name in names if name in tensors), None)
        if name is not None:
            found[role] = tensors[name].detach()
        elif role not in _OPTIONAL and names[0] not in _OPTIONAL:
            raise InvalidArgumentError(
                f"{format} needs {' or '.join(names)}, but the tensors are {', '.join(tensors)}"
            )
    if "scales" not in found and (unused := tensors.keys() & _NAMES["fp8"]["scales"]):
        raise InvalidArgumentError(f"{format} has no {unused.pop()}, but the tensors do")
    shape = shape_of(format, found["codes"], tensors) if shape is None else tuple(shape)
    # Older PyTorch exports no FP8 to DLPack.
    for role, kind in (("codes", torch.float8_e4m3fn), ("scales", torch.float8_e8m0fnu)):
        if format in ("fp8", "mxfp4") and role in found and found[role].dtype == kind:
            found[role] = found[role].view(torch.uint8)
    result = Checkpoint(format, shape, group_size=group_size or 0, group_rows=0, **found)
    scales, k = result.scales, shape[-1]
    if scales is None or format == "mxfp4":
        return result

    if format == "fp8":
        scales = result.scales = _fp8_scales(shape, scales)
        extents = scale_block or map(_fp8_extent, shape[-2:], scales.shape[-2:])
        result.group_rows, result.group_size = extents
        return result
    if format in ("nf4", "fp4"):  # bitsandbytes stores both flat.
        result.codes = _by_rows(result.codes, shape)
        scales = result.scales = _by_rows(scales, shape)
    axis = group_axis(format)
    if group_size is None and scales.dim() >= 2:
        groups = scales.shape[axis]
        size = result.group_size = k // max(groups, 1)
        # Any other size might be a usual one with a shorter last group.
        if size * groups != k or (groups > 1 and size & (size - 1) != 0):
            raise InvalidArgumentError(
                f"{groups} groups in K = {k} do not tell their size; pass group_size="
            )
    index, size = result.group_index, result.group_size if result.group_size > 0 else k
    if index is not None and index.shape[-1:] == (k,) and size > 0:
        in_order = bool((index == torch.arange(k, device=index.device) // size).all())
        result.group_index = None if in_order else index
    if result.group_index is None and 0 < size < k and k % size != 0:
        _even_out_groups(result, axis)
    return result
