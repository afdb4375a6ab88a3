"""The linear layers: parameters, state dicts and conversions."""

import copy
import io
import itertools
import json
import unittest
import warnings
from pathlib import Path

import bitsandbytes
import safetensors.torch
import torch
from accuracy import DEVICE
from torch import nn

import rocm_dispatch as rd
from rocm_dispatch.torch import Linear, Linear4bit, linear

CHECKPOINT = Path(__file__).resolve().parents[2] / "data/linear4bit_checkpoint.safetensors"
STATE = "proj.weight.quant_state.bitsandbytes__nf4"


def assert_same(a, b):
    torch.testing.assert_close(dict(a), dict(b), rtol=0, atol=0, check_device=False)


class PlainLinear(unittest.TestCase):
    def test_first_and_second_derivatives(self):
        operands = [
            torch.randn(shape, dtype=torch.float64, device=DEVICE, requires_grad=True)
            for shape in ((2, 3, 4), (5, 4), (5,))
        ]
        self.assertTrue(torch.autograd.gradcheck(linear, operands))
        self.assertTrue(torch.autograd.gradgradcheck(linear, operands))

    def test_it_shares_the_parameters_and_follows_autocast(self):
        stock = nn.Linear(8, 5, device=DEVICE)
        ours = Linear.from_linear(stock)
        self.assertEqual(list(map(id, ours.parameters())), list(map(id, stock.parameters())))
        x = torch.randn(3, 8, device=DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16):
            torch.testing.assert_close(ours(x), stock(x))
            ours(x).relu_().sum().backward()
        self.assertEqual(stock.weight.grad.dtype, torch.float32)
        self.assertEqual(ours(x[:0]).shape, (0, 5))

    @torch.no_grad()
    def test_without_gradients_any_view_gives_pytorchs_result(self):
        weight, bias = torch.randn(4, 5, device=DEVICE).T, torch.randn(5, device=DEVICE)
        x = torch.randn(3, 6, 2, 4, device=DEVICE)
        negated = torch.complex(x, x).conj().imag
        for view in (
            x,
            x[0, 0, 0],
            x[:, :1],
            x[:, ::2],
            x[:, 1:],
            x.transpose(0, 2),
            x[:0],
            negated,
        ):
            wanted = nn.functional.linear(view, weight, bias)
            torch.testing.assert_close(linear(view, weight, bias), wanted)

    def test_a_misaligned_weight_is_moved_once(self):
        stock = nn.Linear(1, 2)
        stock.weight.data = torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1)[:, None]
        self.assertEqual(Linear.from_linear(stock).weight.data_ptr() % 4, 0)


class FourBits(unittest.TestCase):
    def setUp(self):
        self.state = safetensors.torch.load_file(CHECKPOINT, DEVICE)
        self.x, self.expected = self.state.pop("x"), self.state.pop("expected.out")

    def model(self, device=DEVICE, **options):
        model = nn.ModuleDict({"proj": Linear4bit(256, 96, device=device)})
        model.load_state_dict(self.state, **options)
        return model

    def quant_state(self, **changes):
        state = json.loads(bytes(self.state[STATE].tolist())) | changes
        return torch.tensor(list(json.dumps(state).encode()), dtype=torch.uint8)

    def with_offset(self, offset):
        model = self.model()
        model.load_state_dict(self.state | {STATE: self.quant_state(nested_offset=offset)})
        return model.requires_grad_(False)

    def check(self, model, **tolerance):
        torch.testing.assert_close(model.proj(self.x), self.expected, **tolerance)

    def test_the_checkpoint_gives_its_output_and_is_saved_back_unchanged(self):
        for model in (self.model(), self.model("meta", assign=True)):
            self.check(model)
            assert_same(
                safetensors.torch.load(safetensors.torch.save(model.state_dict())), self.state
            )

    def test_every_kind_of_state_dict_goes_both_ways(self):
        storages = torch.uint8, torch.bfloat16, torch.float32
        for format, nested, storage, bias in itertools.product(
            ["nf4", "fp4"], [False, True], storages, [False, True]
        ):
            theirs = bitsandbytes.nn.Linear4bit(256, 10, bias, None, nested, format, storage)
            state = theirs.to(DEVICE).state_dict()
            ours = Linear4bit(256, 10, bias, format=format, device=DEVICE)
            ours.load_state_dict(state)
            torch.testing.assert_close(ours(self.x), theirs(self.x))
            saved = ours.half().float().state_dict()
            self.assertEqual(saved["weight"].dtype, storage)
            for entries in (saved, state):  # Packed bytes that pose as floats may be NaN.
                entries["weight"] = entries["weight"].view(torch.uint8)
                entries.pop("bias", None)
            assert_same(saved, state)

    def test_expanded_scales_give_the_bits_of_nested_ones(self):
        nested = rd.Quantized(
            self.state["proj.weight"].flatten(),
            self.state["proj.weight.absmax"],
            (96, 256),
            nested_absmax=self.state["proj.weight.nested_absmax"],
            nested_map=self.state["proj.weight.nested_quant_map"],
            nested_offset=json.loads(bytes(self.state[STATE].tolist()))["nested_offset"],
        )
        expanded = self.model().proj.quantized
        self.assertTrue(torch.equal(rd.dequantize_4bit(expanded), rd.dequantize_4bit(nested)))

    def test_a_traced_layer_follows_whatever_is_loaded(self):
        model, plain = (
            self.with_offset(1.0),
            Linear4bit.from_linear(nn.Linear(256, 96, device=DEVICE)),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of deprecation.
            traced = torch.jit.trace(lambda x: model.proj(x), self.x)
        addresses = [p.data_ptr() for p in model.parameters()]
        for other in (self.model().proj, plain, self.with_offset(2.0).proj):
            model.proj.load_state_dict(other.state_dict())
            torch.testing.assert_close(traced(self.x), other(self.x))
            self.assertEqual([p.data_ptr() for p in model.parameters()], addresses)

    def test_the_parameters_alone_decide_the_output_and_what_is_saved(self):
        layer, parameters = self.with_offset(1.0).proj, dict(self.model().proj.named_parameters())
        called = torch.func.functional_call(layer, parameters, self.x)
        torch.testing.assert_close(called, self.expected)
        for name, parameter in layer.named_parameters():
            parameter.copy_(parameters[name].detach())
        model = self.with_offset(2.0)
        model.proj.load_state_dict(layer.state_dict())
        self.check(model)

    def test_layers_of_one_shape_share_a_compiled_graph(self):
        for offset, stance in ((1.0, "default"), (2.0, "fail_on_recompile")):
            layer = self.with_offset(offset).proj
            layer.compile(backend="aot_eager", fullgraph=True)
            with torch.compiler.set_stance(stance):
                torch.testing.assert_close(layer(self.x), layer.forward(self.x))

    def test_another_format_is_taken_only_by_assignment(self):
        for options in ({"format": "fp4"}, {"blocksize": 128}):
            other = Linear4bit.from_linear(nn.Linear(256, 96, device=DEVICE), **options)
            model = self.model()
            with self.assertRaisesRegex(RuntimeError, "make the layer to match"):
                model.proj.load_state_dict(other.state_dict())
            self.check(model)
            model.proj.load_state_dict(other.state_dict(), assign=True)
            torch.testing.assert_close(model.proj(self.x), other(self.x))

    def test_bitsandbytes_reads_what_we_quantize(self):
        stock = nn.Linear(256, 10, bias=False, device=DEVICE)
        for format in ("nf4", "fp4"):
            ours = Linear4bit.from_linear(stock, format=format, blocksize=128)
            state = ours.state_dict()
            theirs = bitsandbytes.nn.Linear4bit(256, 10, bias=False)
            theirs.weight = bitsandbytes.nn.Params4bit.from_prequantized(
                state.pop("weight"), state, device=DEVICE, module=theirs
            )
            torch.testing.assert_close(ours(self.x), theirs(self.x))
            self.assertLess((rd.dequantize_4bit(ours.quantized) - stock.weight).abs().max(), 0.011)

    def test_it_takes_over_the_codes_of_a_bitsandbytes_layer(self):
        theirs = bitsandbytes.nn.Linear4bit(256, 10, quant_type="fp4").to(DEVICE)
        ours = Linear4bit.from_linear(theirs)
        assert_same(ours.state_dict(), theirs.state_dict())
        torch.testing.assert_close(ours(self.x), theirs(self.x))
        self.assertIs(ours.bias, theirs.bias)
        self.assertRaisesRegex(rd.InvalidArgumentError, "not dense", Linear.from_linear, theirs)

    def test_a_layer_that_release_1_0_pickled_still_works(self):
        layer = torch.load(CHECKPOINT.with_name("linear4bit_1_0.pt"), DEVICE, weights_only=False)
        self.check(nn.ModuleDict({"proj": layer.half().float()}), atol=1e-3, rtol=0)

    def test_an_unquantized_state_dict_is_quantized(self):
        stock, layer = nn.Linear(33, 7, device=DEVICE), Linear4bit(33, 7, device=DEVICE)
        address = layer.weight.data_ptr()
        layer.load_state_dict(stock.state_dict())
        assert_same(layer.state_dict(), Linear4bit.from_linear(stock).state_dict())
        self.assertEqual(layer.weight.data_ptr(), address)

    def test_casts_and_copies_leave_the_weights_alone(self):
        model = self.model().half().to(torch.bfloat16).double().to(DEVICE, torch.float32)
        self.assertFalse(torch.equal(model.proj.bias, self.state["proj.bias"]))
        model.load_state_dict({"proj.bias": self.state["proj.bias"]}, strict=False)
        torch.save(model, pickled := io.BytesIO())
        pickled.seek(0)
        for each in (model, copy.deepcopy(model), torch.load(pickled, weights_only=False)):
            self.check(each)
        self.assertEqual(model.half().proj(self.x.half()).dtype, torch.float16)

    def test_it_does_not_share_memory_with_the_state_dict(self):
        model = self.model()
        for tensor in self.state.values():
            tensor.zero_()
        self.check(model)

    def test_the_input_and_the_bias_get_gradients(self):
        layer = self.model().proj
        self.assertEqual([n for n, p in layer.named_parameters() if p.requires_grad], ["bias"])
        x, dout = self.x.requires_grad_(), torch.randn_like(self.expected)
        layer(x).backward(dout)
        torch.testing.assert_close(x.grad, dout @ rd.dequantize_4bit(layer.quantized))
        torch.testing.assert_close(layer.bias.grad, dout.sum(0))
        with torch.autocast(DEVICE, torch.bfloat16):
            out = layer(x)
        self.assertEqual(out.dtype, torch.bfloat16)
        self.assertEqual(torch.autograd.grad(out.sum(), x)[0].dtype, torch.float32)

    def test_a_bad_state_dict_is_named_and_changes_nothing(self):
        text = self.quant_state
        model = self.model()
        blank = {key: torch.zeros_like(self.state[key]) for key in ("proj.weight", "proj.bias")}
        for key, value, message in (
            ("proj.weight.absmax", None, "proj.weight.absmax is missing"),
            ("proj.weight.nested_quant_map", None, "nested_quant_map is missing"),
            ("proj.weight", self.state["proj.weight"][:-1], "has 12287 elements"),
            ("proj.weight.nested_absmax", torch.ones(2).half(), "must have 2 of torch.float32"),
            ("proj.weight.quant_map", torch.linspace(-1, 1, 16), "not the table of nf4"),
            ("proj.bias", torch.ones(95), r"bias has shape \(95,\)"),
            (STATE, None, "quant_state is missing"),
            (STATE, self.state[STATE][:-9], "malformed"),
            (STATE, text(blocksize=0), "malformed"),
            (STATE, text(nested_blocksize=-256), "nested_blocksize is -256"),
            (STATE, text(nested_offset=float("nan")), "nested_offset nan"),
            (STATE, text(shape=[256, 96]), r"shape \(256, 96\), but the layer \(96, 256\)"),
        ):
            state = {k: v for k, v in (self.state | blank | {key: value}).items() if v is not None}
            with self.assertRaisesRegex(RuntimeError, message):
                model.load_state_dict(state, strict=False)
            self.check(model)

    def test_a_bad_format_or_a_layer_never_loaded_is_refused(self):
        with self.assertRaisesRegex(rd.InvalidArgumentError, "blocksize is 48"):
            Linear4bit(256, 96, blocksize=48)
        with self.assertRaisesRegex(rd.InvalidArgumentError, "and meta"):
            Linear4bit(256, 96, device="meta")(self.x)

    def test_missing_and_unexpected_keys_are_reported(self):
        keys = self.model().load_state_dict({"proj.weight.other": self.x}, strict=False)
        self.assertEqual(tuple(keys), (["proj.weight", "proj.bias"], ["proj.weight.other"]))
