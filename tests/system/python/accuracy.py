"""The library's accuracy contract, with PyTorch as the reference."""

import contextlib
import math

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda" if torch.version.hip and torch.cuda.is_available() else "cpu"


def share_of_bound(ours, plain, exact, terms, cancelled=0):
    """Our error, over twice that of plain arithmetic plus rounding: at most 1 is right.

    As in the operation suite, rounding is one unit of the type and f32's drift over `terms` terms.
    `cancelled` is the size of any sums whose difference the result is: their drift remains in it.
    """
    assert (ours.shape, ours.dtype) == (exact.shape, plain.dtype), (ours.shape, ours.dtype)
    finite = exact.isfinite()
    assert torch.equal(ours[~finite].double(), exact[~finite])
    if not finite.any():
        return 0.0
    error, plain_error = ((x.double() - exact)[finite].abs().max().item() for x in (ours, plain))
    assert math.isfinite(plain_error)
    accumulator = torch.float64 if ours.dtype == torch.float64 else torch.float32
    drift = torch.finfo(accumulator).eps * (4 + math.sqrt(terms))
    largest = max(1, exact[finite].abs().max().item())
    rounding = torch.finfo(ours.dtype).eps * largest + drift * max(largest, cancelled)
    share = error / (2 * plain_error + rounding)
    return math.inf if math.isnan(share) else share


@contextlib.contextmanager
def plain_attention():
    """PyTorch's unfused attention, kept in its operands' type."""
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(False)


def with_gradients(function, operands, dtype=None):
    """The result, then the gradient of each operand that requires one. `dtype` converts floats."""
    leaves = [
        x.detach().to(dtype or x.dtype).requires_grad_(x.requires_grad)
        if x is not None and x.is_floating_point()
        else x
        for x in operands
    ]
    out = function(*leaves)
    wanted = [x for x in leaves if x is not None and x.requires_grad]
    if not wanted:
        return [out]
    # Quarters, which every type holds exactly.
    dout = torch.randint(-6, 7, out.shape, generator=torch.Generator().manual_seed(0)) / 4
    return [out.detach(), *torch.autograd.grad(out, wanted, dout.to(out))]


def worst_share(ours, theirs, operands, terms, cancelled=(0,) * 5):
    """Compares two functions and their gradients."""
    with plain_attention():
        references = [with_gradients(theirs, operands, dtype) for dtype in (None, torch.float64)]
    results = zip(with_gradients(ours, operands), *references, strict=True)
    return max(share_of_bound(*each, terms, size) for each, size in zip(results, cancelled))
