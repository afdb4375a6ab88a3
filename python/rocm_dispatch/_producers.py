"""Tells which package an array is from."""

import sys

from ._producer import Producer


def producer_of(name: str, array: object) -> type[Producer]:
    # An array's package is already imported, and no other needs to be.
    if isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())):
        from ._torch_producer import TorchProducer

        return TorchProducer
    if isinstance(array, getattr(sys.modules.get("numpy"), "ndarray", ())):
        from ._numpy_producer import NumpyProducer

        return NumpyProducer
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{name} must be an array with DLPack, not {type(array).__name__}")
    return Producer
