"""Transformers' masks, as options of attention where they can be: a mask grows with S squared."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from transformers import masking_utils as masks

from ._model_code import follows_sdpa, lacks_interface, refuse


class DescribedMask(Tensor):
    """Options of attention that turn into the (B, 1, Sq, Sk) mask if a model reads it."""

    options: dict[str, Any] | None
    """None once its values exist, since the model may then change them."""
    make: Callable[[], Tensor]

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def _dense(self) -> Tensor:
        self.options = None
        return self.make()

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operation: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(DescribedMask, DescribedMask._dense, (args, kwargs or {}))
        return operation(*args, **kwargs)


def _closure(function: Any) -> tuple[Any, ...]:
    return tuple(cell.cell_contents for cell in function.__closure__ or ())


def _match(given: Any, pattern: Any, tensors: list[Tensor]) -> bool:
    """Whether two mask functions are put together alike. Collects what `given` has for `...`."""
    if pattern is Ellipsis:
        tensors.append(given)
        return isinstance(given, Tensor)
    if isinstance(pattern, tuple):
        alike = isinstance(given, tuple) and len(given) == len(pattern)
        return alike and all(_match(a, b, tensors) for a, b in zip(given, pattern))
    if callable(pattern):
        alike = getattr(given, "__code__", None) is pattern.__code__
        return alike and _match(_closure(given), _closure(pattern), tensors)
    return type(given) is type(pattern) and given == pattern


def _known_functions(window: int | None) -> list[tuple[Any, dict[str, Any]]]:
    causal = {"causal": "bottom_right"}
    known = [(masks.causal_mask_function, causal), (masks.bidirectional_mask_function, {})]
    if window is None:
        return known
    both_sides: dict[str, Any] = {"window_left": window, "window_right": window}
    return [
        *known,
        (masks.sliding_window_causal_mask_function(window), causal | {"window_left": window - 1}),
        (masks.sliding_window_bidirectional_mask_function(window), both_sides),
    ]


def _packing(sequence_of_token: Tensor) -> dict[str, Any]:
    lengths = sequence_of_token[0].unique_consecutive(return_counts=True)[1]
    bounds = torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
    longest = int(lengths.max())
    return {
        **dict.fromkeys(("cu_seqlens_q", "cu_seqlens_k"), bounds),
        **dict.fromkeys(("max_seqlen_q", "max_seqlen_k"), longest),
    }


def _options_of(function: Any, window: int | None, batch_size: int) -> dict[str, Any] | None:
    for known, options in _known_functions(window):
        if _match(function, known, []):
            return options
        # A batch that is flattened into one row, as told by its position_ids.
        apart = masks.packed_sequence_mask_function(...)
        for inner in (known, masks.remap_positions_for_packed_sequence(known, ...)):
            found: list[Tensor] = []
            if batch_size == 1 and _match(function, masks.and_masks(inner, apart), found):
                return options | _packing(found[-1])
    return None


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: Any = masks.causal_mask_function,
    attention_mask: Tensor | None = None,
    **rest: Any,
) -> Tensor | None:
    """What sdpa_mask gives or, for a model that has no SDPA, eager_mask."""
    config = rest.get("config")
    module = type(config).__module__
    # Such a model would go without a mask, or add a boolean one to its scores.
    if lacks_interface(module) and not config.sub_configs:  # type: ignore[union-attr]
        raise refuse(config, "has attention code of its own")
    is_boolean = follows_sdpa(module)
    sizes = batch_size, q_length, kv_length, q_offset, kv_offset
    maker = masks.sdpa_mask if is_boolean else masks.eager_mask
    make = functools.partial(maker, *sizes, mask_function, attention_mask, **rest)
    # One query's mask is small. A static cache has its length on the device, and room to spare.
    if (
        (q_length == 1 and is_boolean)
        or isinstance(q_offset, Tensor)
        or masks.is_tracing()
        or (options := _options_of(mask_function, rest.get("local_size"), batch_size)) is None
        or (options and q_offset + q_length != kv_offset + kv_length)
    ):
        return make()  # type: ignore[no-any-return]

    options = options | ({"align": "bottom_right"} if "window_right" in options else {})
    padding = masks.prepare_padding_mask(attention_mask, kv_length, kv_offset)
    if padding is not None and not (padding := padding[:, kv_offset:][:, :kv_length]).all():
        options["mask"] = padding[:, None, None]
    if options.keys() <= {"causal"}:  # Transformers has rules for when a model may be given None.
        skip = "allow_is_causal_skip" if options else "allow_is_bidirectional_skip"
        if rest.get(skip, bool(options)) and (
            not options or (is_boolean and q_length == kv_length)
        ):
            return None
    mask = Tensor._make_wrapper_subclass(
        DescribedMask,
        (batch_size, 1, q_length, kv_length),
        dtype=torch.bool if is_boolean else rest.get("dtype", torch.float32),
        device=rest.get("device", "cpu"),
    )
    mask.options = options
    mask.make = functools.cache(
        lambda: make(allow_is_causal_skip=False, allow_is_bidirectional_skip=False).contiguous()
    )
    return mask
