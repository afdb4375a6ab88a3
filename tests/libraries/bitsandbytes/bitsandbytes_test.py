"""Choosing among bitsandbytes' files, and declining each release's faults."""

import unittest
from dataclasses import replace
from pathlib import Path

from libraries.blas.cases import VendorTest
from libraries.blas.vendors import Vendors, template

NAME = "bitsandbytes"
DEQUANTIZE = "dequantize_4bit_nf4_bf16"
WAVE64, WAVE32 = "gpu:0", "gpu:1"


class BitsandbytesTest(VendorTest):
    def package(self, hip="7.0.0", archs=None, compressed=False):
        """An empty package in the active environment, on a gfx942 + gfx1100 machine."""
        gpus = ("gfx942", "gfx1100")
        root = self.machine(*gpus, hip=hip)
        Vendors(root, gpus, int(hip[0])).rocblas()
        self.env["VIRTUAL_ENV"] = str(root / "venv")
        folder = "venv/lib/python3.12/site-packages/bitsandbytes"
        return Vendors(root, archs or gpus, int(hip[0]), folder, compressed)

    def dequantize(self, blocksize):
        tensors = {"absmax": ("F32", [4096 // blocksize]), "packed": ("U8", [2048])}
        options = {"format": "nf4", "blocksize": blocksize, "shape": "1,4096", "dtype": "f32"}
        return self.zeros_case("dequantize_4bit", tensors, **options)

    def product(self, rows=1, n=4, k=128, dtype="F32", bias=False):
        tensors = {
            "absmax": ("F32", [-(-n * k // 128)]),
            "x": (dtype, [rows, k]),
            **({"bias": (dtype, [n])} if bias else {}),
            "packed": ("U8", [n * k // 2]),
        }
        return self.zeros_case(
            "matmul_4bit", tensors, format="nf4", blocksize=128, shape=f"{n},{k}"
        )


class Files(BitsandbytesTest):
    def test_the_file_for_the_runtime_is_chosen(self):
        for hip, wanted in (
            ("7.14.0", "714"),
            ("7.2.1", "72"),
            ("7.10.0", "72"),
            ("7.0.0", "72"),
            ("6.3.0", "64"),
        ):
            with self.subTest(hip):
                package = self.package(hip)
                for major, digits in ((6, "64"), (7, "72"), (7, "714")):
                    files = Vendors(package.root, package.archs, major, package.folder)
                    files.bitsandbytes(digits=digits)
                accepted = [v for v in self.verdicts(NAME, DEQUANTIZE) if v["accepted"]]
                self.assertEqual(Path(accepted[0]["path"]).name, f"libbitsandbytes_rocm{wanted}.so")
                self.assertEqual(len(accepted), 1 if hip[0] == "6" else 2)

    def test_a_file_for_a_later_minor_or_another_numbering_is_used_with_a_note(self):
        for digits, built in (("72", "7.2"), ("100", "10.0")):
            self.package().bitsandbytes(digits=digits)
            (verdict,) = self.verdicts(NAME, DEQUANTIZE)
            self.assertIn(f"built for {built}, and HIP is 7.0", verdict["notes"][0]["message"])
            self.assert_served(NAME, DEQUANTIZE)

    def test_the_compilers_mark_outweighs_the_file_name(self):
        mark = "AMD clang version 20.0.0 (llvm-project roc-7.1.1 25444)"
        replace(self.package(), compiler=mark).bitsandbytes(digits="70")
        (verdict,) = self.verdicts(NAME, DEQUANTIZE)
        self.assertIn("built for 7.1", verdict["notes"][0]["message"])

    def test_archs_are_read_from_plain_and_compressed_fat_binaries(self):
        for compressed in (False, True):
            self.package(archs=["gfx90a", "gfx1100"], compressed=compressed).bitsandbytes()
            self.assert_declined(NAME, DEQUANTIZE, "no_kernels_for_arch", "gfx90a, gfx1100")
            self.assert_served("builtin-gpu", DEQUANTIZE)
            self.assert_served(NAME, DEQUANTIZE, device=WAVE32)

    def test_code_that_hip_cannot_load(self):
        self.package().bitsandbytes()
        env = {"STANDIN_BITSANDBYTES_FAULT": "bad_code"}
        result = self.assert_served("builtin-gpu", DEQUANTIZE, env=env)
        self.assertIn("hipErrorInvalidImage", result.stderr)

    def test_a_build_for_other_hardware(self):
        self.package()
        env = {"ROCM_DISPATCH_LIB_PATH": template("bitsandbytes_xpu")}
        self.assert_declined(NAME, DEQUANTIZE, "wrong_backend", env=env)

    def test_a_hip_build_need_not_name_the_runtime(self):
        # The released files reach it only through hipBLAS. The loader is left to judge.
        library = self.package().bitsandbytes()
        library.write_bytes(library.read_bytes().replace(b"libamdhip64.so.7", b"libindirect.so.7"))
        (verdict,) = self.verdicts(NAME, DEQUANTIZE)
        self.assertEqual(verdict["reason"]["code"], "missing_dependency")

    def test_the_release_is_told_from_the_exports_alone(self):
        for release, told in (
            ("0.48.2", "0.47.0"),
            ("0.49.1", "0.49.0"),
            ("0.49.2", "0.49.2"),
            ("0.50.2", "0.50.0"),
        ):
            package = self.package()
            package.bitsandbytes(release, package=False)
            package.root.write(f"{package.folder}-0.45.0.dist-info/METADATA")
            self.assertEqual(self.verdicts(NAME, DEQUANTIZE)[0]["version"], told)

    def test_an_unknown_release_is_used_once_it_gives_known_answers(self):
        self.package().bitsandbytes("0.51.0")
        self.assert_served(NAME, DEQUANTIZE)
        computes_nothing = {"STANDIN_BITSANDBYTES_LOG": self.tmp / "log"}
        self.assert_served("builtin-gpu", DEQUANTIZE, env=computes_nothing)


class Limits(BitsandbytesTest):
    def test_it_never_quantizes_since_it_would_make_nan_finite(self):
        self.package().bitsandbytes()
        self.assert_served("builtin-gpu", "quantize_4bit_fp4_f16")
        self.assertEqual(self.verdicts(NAME, "quantize_4bit_fp4_f16"), [])

    def test_smallest_block_size_by_release_and_wave_size(self):
        for release, device, smallest in (
            ("0.48.2", WAVE32, 128),
            ("0.49.0", WAVE64, 128),
            ("0.49.0", WAVE32, 64),
            ("0.49.2", WAVE64, 64),
            ("0.50.2", WAVE64, 32),
        ):
            with self.subTest(release=release, device=device):
                self.package().bitsandbytes(release)
                self.assert_served(
                    NAME, self.dequantize(smallest), "--provider", NAME, device=device
                )
                if smallest > 32:
                    case = self.dequantize(smallest // 2)
                    self.assert_declined(NAME, case, "block_size", f"at {smallest}", device=device)

    def test_a_missing_block_size_falls_back_to_the_same_values(self):
        self.package().bitsandbytes("0.49.0")
        self.assert_served("builtin-gpu", DEQUANTIZE, device=WAVE64)
        self.assert_served(NAME, DEQUANTIZE, device=WAVE32)

    def test_nested_scales_are_not_dequantized(self):
        self.package().bitsandbytes()
        self.assert_declined(NAME, "dequantize_4bit_fp4_f32_nested", "nested_scales")

    def test_the_fused_product(self):
        self.package().bitsandbytes()
        self.assert_served(NAME, self.product(rows=8, n=3, bias=True))
        self.assert_declined(NAME, self.product(rows=9), "product_form", "9 rows")
        self.assert_declined(NAME, self.product(k=192), "product_form", "192", "128")
        for dtype in ("F16", "BF16"):
            self.assert_declined(NAME, self.product(dtype=dtype), "accuracy", dtype.lower())

    def test_the_fused_product_is_miscompiled_by_rocm_6(self):
        replace(self.package(), compiler="AMD clang version 19.0.0").bitsandbytes()
        self.assert_declined(NAME, self.product(), "known_fault", "clang")
        self.assert_served(NAME, DEQUANTIZE)
        self.cli("doctor", "--snapshot", "saved.json")
        replayed = self.cli("explain", self.product(), "--replay", "saved.json")
        self.assertIn("[known_fault]", replayed.stdout)
        package = self.package("6.4.0")
        package.bitsandbytes()
        self.assert_declined(NAME, self.product(), "known_fault", "clang")
        replace(package, compiler="AMD clang version 20.0.0").bitsandbytes()
        self.assert_served(NAME, self.product())

    def test_the_older_product(self):
        self.package().bitsandbytes("0.49.2")
        self.assert_served(NAME, self.product(), device=WAVE32)
        self.assert_declined(NAME, self.product(), "known_fault", "wave64", device=WAVE64)
        self.assert_declined(NAME, self.product(n=5), "known_fault", "N is 5", device=WAVE32)
        self.assert_declined(NAME, self.product(rows=2), "product_form", device=WAVE32)
        self.assert_declined(NAME, self.product(bias=True), "product_form", device=WAVE32)
        self.package().bitsandbytes("0.47.0")
        self.assert_declined(NAME, self.product(), "known_fault", device=WAVE32)


if __name__ == "__main__":
    unittest.main()
