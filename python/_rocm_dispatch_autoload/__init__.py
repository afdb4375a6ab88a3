"""What PyTorch and bitsandbytes call on import. It is outside rocm_dispatch, to cost nothing."""

import importlib
import os
import sys


def _register_with_transformers() -> None:
    from rocm_dispatch.torch._takeover import log

    try:
        importlib.import_module("rocm_dispatch.transformers")
    except ImportError as error:  # The program must still run with a release that lacks our hooks.
        log.warning("rocm_dispatch cannot register with this Transformers: %s", error)


def after_torch() -> None:
    setting = os.environ.get("ROCM_DISPATCH_TORCH", "")
    if setting in ("", "0"):
        return
    if setting != "1":
        raise ValueError(f"ROCM_DISPATCH_TORCH is {setting!r}; it must be 0 or 1")

    from rocm_dispatch._import_hook import after_import
    from rocm_dispatch.torch._install import install

    install()
    after_import("transformers.modeling_utils", _register_with_transformers)


def after_bitsandbytes() -> None:
    if module := sys.modules.get("rocm_dispatch.torch._install"):
        module.add_bitsandbytes()
