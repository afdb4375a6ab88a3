"""A tensor whose values are worked out only if an operation needs them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


class LazyTensor(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def values_for(self, operation: Any, written: bool) -> Tensor:
        raise NotImplementedError

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operation: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        given = dict(zip((each.name for each in operation._schema.arguments), args)) | kwargs
        targets = [
            given.get(each.name)
            for each in operation._schema.arguments
            if each.alias_info is not None and each.alias_info.is_write
        ]
        written = set(map(id, torch.utils._pytree.tree_leaves(targets)))
        args, kwargs = tree_map_only(
            LazyTensor, lambda lazy: lazy.values_for(operation, id(lazy) in written), (args, kwargs)
        )
        return operation(*args, **kwargs)
