"""What PyTorch and bitsandbytes call on import. It is outside rocm_dispatch, to cost nothing."""

import importlib
import os
import sys


def after_torch() -> None:
    setting = os.environ.get("ROCM_DISPATCH_TORCH", "")
    if setting in ("", "0"):
        return
    if setting != "1":
        raise ValueError(f"ROCM_DISPATCH_TORCH is {setting!r}; it must be 0 or 1")

    from rocm_dispatch._import_hook import after_import
    from rocm_dispatch.torch._install import install

    install()
    after_import(
        "transformers.modeling_utils", lambda: importlib.import_module("rocm_dispatch.transformers")
    )


def after_bitsandbytes() -> None:
    if module := sys.modules.get("rocm_dispatch.torch._install"):
        module.add_bitsandbytes()
