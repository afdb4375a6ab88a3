"""Chooses the class of call that suits an array's package."""

from __future__ import annotations

import functools
import sys

from ._call import Array, Call, CallOptions


@functools.cache
def _call_class(array_type: type) -> type[Call]:
    # An array's package is already imported, and no other needs to be.
    if issubclass(array_type, getattr(sys.modules.get("torch"), "Tensor", ())):
        from ._torch_call import TorchCall

        return TorchCall
    if issubclass(array_type, getattr(sys.modules.get("numpy"), "ndarray", ())):
        from ._numpy_call import NumpyCall

        return NumpyCall
    return Call


def begin(name: str, first: Array, options: CallOptions) -> Call:
    """Starts a call whose results will be like `first`."""
    array_type: type = type(first)
    call = _call_class(array_type)(name, first, _call_class)
    if options:
        if unknown := options.keys() - CallOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        call.configure(**options)
    return call
