"""Under torch.func and forward mode, the operators are right or say that they cannot be."""

import unittest

import torch
import torch.nn.functional as F
from accuracy import DEVICE
from torch import func, nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import rocm_dispatch as rd
from rocm_dispatch.torch import Linear4bit, linear, scaled_dot_product_attention

X, WEIGHT = torch.randn(3, 2, 4, device=DEVICE), torch.randn(4, 4, device=DEVICE)
ONE = X.new_ones(())


def project(x):
    return linear(x, WEIGHT)


def nested_jvp(function):
    """The operands carry a tangent of the outer level only."""

    def inner(x):
        return func.jvp(lambda scale: scale * function(x), (ONE,), (ONE,))[1]

    return lambda x: func.jvp(inner, (x,), (x,))[1]


class Transforms(unittest.TestCase):
    def setUp(self):
        self.functions = (
            project,
            Linear4bit.from_linear(nn.Linear(4, 4, bias=False, device=DEVICE)),
            lambda x: scaled_dot_product_attention(x, x, x),
        )

    def test_forward_mode_is_refused_at_any_depth(self):
        for function in (*self.functions, torch.vmap(project)):
            for transform in (nested_jvp, func.jacfwd, func.hessian):
                with self.assertRaisesRegex(rd.UnsupportedError, "forward-mode"):
                    transform(function)(X)

    def test_a_traced_graph_raises_too(self):
        traced = make_fx(project)(X)
        for transform in (nested_jvp, func.jacfwd):
            with self.assertRaisesRegex(rd.UnsupportedError, "forward-mode"):
                transform(traced)(X)
        for transform in (func.jacrev, func.hessian):  # PyTorch refuses before our code runs.
            with self.assertRaisesRegex(RuntimeError, "functorch transforms"):
                transform(traced)(X)

    def test_a_tangent_that_enters_in_backward_is_refused(self):
        for function in self.functions:
            x = X.clone().requires_grad_()
            out = function(x)
            with (
                forward_ad.dual_level(),
                self.assertRaisesRegex(rd.UnsupportedError, "forward-mode"),
            ):
                torch.autograd.grad(out, x, forward_ad.make_dual(X, X))

    def test_func_grad_is_refused(self):
        for function in (*self.functions, torch.vmap(project)):
            gradient = func.grad(lambda x, function=function: function(x).sum())
            for transformed in (gradient, func.jacrev(function)):
                with self.assertRaisesRegex(rd.UnsupportedError, "use torch.autograd.grad"):
                    transformed(X)

    def test_compiling_changes_neither_a_refusal_nor_vmap(self):
        for transformed in (nested_jvp(project), func.grad(lambda x: project(x).sum())):
            with self.assertRaises(rd.UnsupportedError):
                torch.compile(transformed, backend="aot_eager")(X)
        torch.compiler.reset()
        mapped = torch.compile(torch.vmap(project), backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(mapped(X), F.linear(X, WEIGHT))

    def test_batched_gradients_are_those_taken_one_by_one(self):
        jacobian = torch.autograd.functional.jacobian
        for function in self.functions:
            torch.testing.assert_close(jacobian(function, X, vectorize=True), jacobian(function, X))
