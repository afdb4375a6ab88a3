"""Each conformance case gives its results through the package, and again once saved by it."""

import hashlib
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from framework import harness

import rocm_dispatch as rd
from rocm_dispatch.torch import scaled_dot_product_attention

CASES = sorted(Path(__file__).resolve().parents[2].glob("data/cases/*.safetensors"))
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
NUMBERS = {"scale": float, "softcap": float, "alpha": float, "beta": float, "nested_offset": float}
NUMBERS |= {"window_left": int, "window_right": int, "blocksize": int, "nested_blocksize": int}
NUMBERS |= {"k_scale": float, "v_scale": float}


def read(path):
    with safetensors.safe_open(path, "pt") as file:
        return safetensors.torch.load_file(path), file.metadata()


def checkpoint_in(tensors, metadata):
    sizes = metadata.get("scale_block", f"0,{metadata.get('group_size', 0)}").split(",")
    parts = map(tensors.get, ("codes", "scales", "zeros", "group_index"))
    shape = tuple(map(int, metadata["shape"].split(",")))
    return rd.Checkpoint(metadata["format"], shape, *parts, int(sizes[1]), int(sizes[0]))


def call(tensors, metadata):
    """Returns the outputs by name."""
    given = {name: x for name, x in tensors.items() if not name.startswith("expected.")}
    given |= {key: NUMBERS[key](metadata[key]) for key in metadata.keys() & NUMBERS}
    given |= {key: metadata[key] for key in metadata.keys() & {"causal", "align", "format"}}
    op = metadata["op"]
    if op.startswith("attention"):
        swapped = (1, 2) if metadata.get("layout") == "bshd" else (1, 1)
        for name in given.keys() & {"q", "k", "v", "out", "dout"}:
            given[name] = given[name].transpose(*swapped)
        if op == "attention_forward":
            out, lse = rd.attention(**given, return_lse=True)
            return {"out": out.transpose(*swapped), "lse": lse}
        *gradients, dsinks = (*rd.attention_backward(**given), None)[:4]
        by_name = {f"d{name}": x.transpose(*swapped) for name, x in zip("qkv", gradients)}
        return by_name | {"dsinks": dsinks}
    if op == "gemm":
        given |= {name: given[name].mT for name in "ab" if f"trans_{name}" in metadata}
        return {"out": rd.gemm(**{"beta": 0} | given, dtype=DTYPES.get(metadata.get("dtype")))}
    if op == "quantize_4bit":
        return vars(rd.quantize_4bit(**given))
    x, bias, experts = (given.pop(name, None) for name in ("x", "bias", "experts"))
    shape = tuple(map(int, metadata["shape"].split(",")))
    if "codes" in given:
        weights = checkpoint_in(tensors, metadata)
        if op == "matmul_quantized":
            return {"out": rd.matmul_quantized(x, weights, bias, experts)}
        return {"out": rd.dequantize(weights, DTYPES[metadata["dtype"]])}
    weights = rd.Quantized(shape=shape, **given)
    if op == "matmul_4bit":
        return {"out": rd.matmul_4bit(x, weights, bias)}
    return {"out": rd.dequantize_4bit(weights, DTYPES[metadata["dtype"]])}


class Cases(harness.TestCase):
    def run_saved(self, *arguments, **options):
        rd.save_case(self.tmp / "case", *arguments, **options)
        self.cli("run", "case", "-o", "outputs")
        return read(self.tmp / "outputs")[0]

    def test_imported_weights_keep_their_bytes(self):
        """Users store them. Each kind of code, scale and detail is among the cases."""
        digest = hashlib.sha256()
        for tensors, metadata in map(read, CASES):
            if "codes" in tensors:
                weights = rd.import_weights(checkpoint_in(tensors, metadata))
                digest.update(b"%d" % weights.layout + weights.data.numpy().tobytes())
        self.assertEqual(digest.hexdigest()[:32], "234d8711f57c8bc01fc3e0da93980c68")

    def test_every_case(self):
        self.assertGreater(len(CASES), 30)
        for path in CASES:
            tensors, metadata = read(path)
            names = [name[9:] for name in tensors if name.startswith("expected.")]
            for outputs in (call(tensors, metadata), self.run_saved(call, tensors, metadata)):
                for name in names:
                    with self.subTest(path.stem, output=name):
                        torch.testing.assert_close(
                            outputs[name].double(),
                            tensors[f"expected.{name}"].double(),
                            rtol=0,
                            atol=float(metadata[f"atol.{name}"]),
                        )

    def test_any_strides_are_saved(self):
        stored = torch.randn(2, 6, 10, dtype=torch.float64)
        b = torch.randn(5, 1, dtype=torch.float64).expand(5, 3)
        for a in (stored[:, 1::2, ::2], stored[1, :1, 5:].expand(4, 2, 5), stored[0, :0, :5]):
            torch.testing.assert_close(self.run_saved(rd.gemm, a, b)["out"], a @ b)

    def test_a_call_is_saved_from_within_autograd(self):
        q = torch.randn(2, 3, 5, 8, requires_grad=True)
        mask = torch.randn(5, 5).expand(2, 3, 5, 5)
        outputs = self.run_saved(scaled_dot_product_attention, q, q, q, mask)
        torch.testing.assert_close(outputs["out"], scaled_dot_product_attention(q, q, q, mask))
        self.assertEqual(read(self.tmp / "case")[0]["bias"].shape, (1, 1, 5, 5))

    def test_a_replaced_file_keeps_its_permissions(self):
        path = self.tmp / "case"
        path.touch(0o600)
        rd.save_case(path, rd.gemm, torch.ones(1, 1), torch.ones(1, 1))
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)

    def test_c_in_place_is_saved_as_it_was(self):
        a, c = torch.randn(3, 3), torch.randn(3, 3)
        torch.testing.assert_close(self.run_saved(rd.gemm, a, a, c, out=c)["out"], a @ a + c)

    def test_a_path_that_cannot_be_written_is_an_os_error(self):
        with self.assertRaises(FileNotFoundError):
            rd.save_case(self.tmp / "no/case", rd.gemm, torch.ones(1, 1), torch.ones(1, 1))

    def test_a_call_that_cannot_be_saved_leaves_the_file(self):
        path, q = self.tmp / "case", torch.zeros(1, 1, 4, 8)
        path.write_text("kept")
        bounds = torch.tensor([0, 3], dtype=torch.int32)
        for options, message in (
            ({"bias": q}, "does not broadcast"),
            ({"dropout": rd.Dropout(0.5, 1)}, "dropout"),
            ({"cu_seqlens_q": bounds, "cu_seqlens_k": bounds}, "rows of no sequence"),
        ):
            with self.assertRaisesRegex(rd.Error, message):
                rd.save_case(path, rd.attention, q, q, q, **options)
        self.assertEqual(path.read_text(), "kept")
