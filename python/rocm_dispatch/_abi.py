"""rocm_dispatch.h in ctypes. Names are the header's, and a test holds them to it."""

from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

ROCD_INVALID_ARGUMENT = 1
ROCD_UNSUPPORTED = 2
ROCD_NO_DEVICE = 3
ROCD_OUT_OF_MEMORY = 4
ROCD_NOT_PREPARED = 5
ROCD_FILE_ERROR = 9

ROCD_DEVICE_CPU = 1
ROCD_DEVICE_ROCM = 10
ROCD_DEVICE_RECOMMENDED = 1
ROCD_DEVICE_INTEGRATED = 2

ROCD_OP_ATTENTION_FORWARD = 1
ROCD_OP_ATTENTION_BACKWARD = 2
ROCD_OP_GEMM = 3
ROCD_OP_QUANTIZE_4BIT = 4
ROCD_OP_DEQUANTIZE_4BIT = 5
ROCD_OP_MATMUL_4BIT = 6
ROCD_OP_IMPORT_WEIGHTS = 7
ROCD_OP_DEQUANTIZE = 8
ROCD_OP_MATMUL_QUANTIZED = 9
ROCD_OP_QUANTIZE = 10

ROCD_CALL_DETERMINISTIC = 1
ROCD_CALL_NO_SCRATCH = 2
ROCD_TUNE_DRY_RUN = 1

ROCD_CAUSAL_NONE = 0
ROCD_CAUSAL_TOP_LEFT = 1
ROCD_CAUSAL_BOTTOM_RIGHT = 2
ROCD_ATTENTION_HAS_SCALE = 1
ROCD_ATTENTION_HAS_WINDOW_LEFT = 2
ROCD_ATTENTION_HAS_WINDOW_RIGHT = 4
ROCD_ATTENTION_HAS_K_SCALE = 8
ROCD_ATTENTION_HAS_V_SCALE = 16
ROCD_GEMM_HAS_ALPHA = 1

OPERATION_NAMES = {
    ROCD_OP_ATTENTION_FORWARD: "attention_forward",
    ROCD_OP_ATTENTION_BACKWARD: "attention_backward",
    ROCD_OP_GEMM: "gemm",
    ROCD_OP_QUANTIZE_4BIT: "quantize_4bit",
    ROCD_OP_DEQUANTIZE_4BIT: "dequantize_4bit",
    ROCD_OP_MATMUL_4BIT: "matmul_4bit",
    ROCD_OP_IMPORT_WEIGHTS: "import_weights",
    ROCD_OP_DEQUANTIZE: "dequantize",
    ROCD_OP_MATMUL_QUANTIZED: "matmul_quantized",
    ROCD_OP_QUANTIZE: "quantize",
}
CAUSAL_CODES = {"top_left": ROCD_CAUSAL_TOP_LEFT, "bottom_right": ROCD_CAUSAL_BOTTOM_RIGHT}


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


def _pointers(*names: str) -> list[tuple[str, Any]]:
    # Plain addresses, which ctypes stores several times faster than typed pointers.
    return [(name, c_void_p) for name in names]


class rocd_device(Structure):
    _fields_ = _fields(type=c_int32, id=c_int32)


class rocd_dtype(Structure):
    _fields_ = _fields(code=c_uint8, bits=c_uint8, lanes=c_uint16)


class rocd_tensor(Structure):
    _fields_ = _fields(
        data=c_void_p,
        device=rocd_device,
        ndim=c_int32,
        dtype=rocd_dtype,
        shape=POINTER(c_int64),
        strides=POINTER(c_int64),
        byte_offset=c_uint64,
    )


class rocd_device_info(Structure):
    _fields_ = _fields(
        struct_size=c_uint32,
        flags=c_uint32,
        device=rocd_device,
        memory_bytes=c_uint64,
        compute_units=c_int32,
        wave_size=c_int32,
        arch=c_char * 32,
        physical_arch=c_char * 32,
        name=c_char * 128,
    )


class rocd_call_options(Structure):
    _fields_ = _fields(
        struct_size=c_uint32,
        flags=c_uint32,
        provider=c_char_p,
        workspace=c_void_p,
        workspace_bytes=c_uint64,
    )


class rocd_dropout(Structure):
    _fields_ = _fields(
        struct_size=c_uint32,
        probability=c_float,
        seed=c_uint64,
        offset=c_uint64,
        mask_id=c_uint64,
        device_offset=c_void_p,
    )


class rocd_attention_args(Structure):
    _fields_ = (
        _fields(struct_size=c_uint32, present=c_uint32)
        + _pointers("options", "q", "k", "v", "out", "lse", "bias")
        + _fields(scale=c_float, causal=c_int32, window_left=c_int64, window_right=c_int64)
        + _pointers("cu_seqlens_q", "cu_seqlens_k")
        + _fields(max_seqlen_q=c_int64, max_seqlen_k=c_int64)
        + _pointers("seqlens_k", "block_table", "sinks")
        + _fields(softcap=c_float, reserved=c_uint32, dropout=c_void_p)
        + _pointers("mask", "alibi_slopes")
        + _fields(align=c_int32, k_scale=c_float, v_scale=c_float, reserved_2=c_uint32)
    )


_HEAD = _fields(struct_size=c_uint32, reserved=c_uint32, options=c_void_p)


class rocd_attention_backward_args(Structure):
    _fields_ = _HEAD + _pointers("forward", "dout", "dq", "dk", "dv", "dsinks")


class rocd_gemm_args(Structure):
    _fields_ = (
        _fields(struct_size=c_uint32, present=c_uint32)
        + _pointers("options", "a", "b", "c", "out")
        + _fields(alpha=c_double, beta=c_double)
    )


class rocd_quantized(Structure):
    _fields_ = (
        _fields(struct_size=c_uint32, format=c_int32, blocksize=c_int64)
        + _pointers("packed", "absmax", "nested_absmax", "nested_map")
        + _fields(nested_blocksize=c_int64, nested_offset=c_float, reserved=c_uint32)
    )


class rocd_quantize_4bit_args(Structure):
    _fields_ = _HEAD + _pointers("x", "out")


class rocd_dequantize_4bit_args(Structure):
    _fields_ = _HEAD + _pointers("weights", "out")


class rocd_matmul_4bit_args(Structure):
    _fields_ = _HEAD + _pointers("x", "weights", "bias", "out")


class rocd_weights(Structure):
    _fields_ = (
        _fields(struct_size=c_uint32, format=c_int32)
        + [(name, c_int64) for name in ("expert_count", "n", "k", "group_size", "group_rows")]
        + _pointers("codes", "scales", "zeros", "group_index", "imported")
        + _fields(layout=c_int64)
    )


class rocd_import_weights_args(Structure):
    _fields_ = _HEAD + _pointers("weights", "out")


class rocd_dequantize_args(Structure):
    _fields_ = _HEAD + _pointers("weights", "out") + _fields(first_row=c_int64)


class rocd_matmul_quantized_args(Structure):
    _fields_ = _HEAD + _pointers("x", "weights", "bias", "experts", "out")


class rocd_quantize_args(Structure):
    _fields_ = _HEAD + _pointers("x", "out")


class rocd_plan(Structure):
    _fields_ = _fields(
        struct_size=c_uint32, reserved=c_uint32, provider=c_char_p, workspace_bytes=c_uint64
    )


class rocd_tune_options(Structure):
    _fields_ = _fields(struct_size=c_uint32, flags=c_uint32, seconds=c_double)


_status, _pointer = c_int32, c_void_p

# The result's type, then the arguments'.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "rocd_last_error": (c_char_p,),
    "rocd_last_provider": (c_char_p,),
    "rocd_context_create": (_status, _pointer, _pointer),
    "rocd_set_parallel_for": (_status, _pointer, _pointer, _pointer, c_int32),
    "rocd_device_count": (_status, _pointer, _pointer),
    "rocd_get_device_info": (_status, _pointer, c_int32, _pointer),
    "rocd_release_scratch": (_status, _pointer),
    "rocd_imported_size": (_status, _pointer, _pointer, _pointer),
    "rocd_prepare": (_status, _pointer, c_int32, _pointer, _pointer, _pointer),
    "rocd_explain": (_status, _pointer, c_int32, _pointer, _pointer),
    "rocd_tune": (_status, _pointer, c_int32, _pointer, _pointer, _pointer, _pointer),
    "rocd_save_case": (_status, _pointer, c_int32, _pointer, _pointer, _pointer),
    "rocd_string_free": (None, _pointer),
    **{
        f"rocd_{name}": (_status, _pointer, _pointer, _pointer) for name in OPERATION_NAMES.values()
    },
}
