"""Where AITER's files are found, which are used, and for which calls."""

import math
import random
import shutil
import struct
import unittest
import zipfile

from framework import harness
from framework.harness.sysroot import Gpu
from libraries.aiter import aiter_files
from libraries.aiter.aiter_files import write
from system.cli.case_files import Case, Tensor
from system.scenarios.support import install_aotriton

PLAIN = "fmha_v3_fwd/MI300/fwd_hd128_bf16_rtne.co"
CAUSAL = "fmha_v3_fwd/MI300/fwd_hd128_bf16_causal_rtne.co"
ARCHIVES = "amd-gfx942/flash/affine_kernels"


class AiterTestCase(harness.TestCase):
    """The made-up GPU has two compute units."""

    def setUp(self):
        super().setUp()
        self.root = self.machine(Gpu("gfx942", compute_units=2), hip=6)
        self.cases = 0

    def hsa(self):
        self.env["AITER_ASM_DIR"] = str(self.tmp / "hsa")
        return aiter_files.write_hsa(self.tmp / "hsa")

    def images(self):
        """Of an AOTriton under /opt/rocm, still without AITER's files."""
        install_aotriton(self.root, "0.13.0", "opt/rocm")
        images = self.root / "opt/rocm/lib/aotriton.images"
        write(images / "trusted.sfv", aiter_files.checksums().encode())
        return images

    def case(self, *, heads=2, seq=(130, 8), dim=128, dtype="BF16", backward=False, **metadata):
        """A case whose expected values come from the CPU kernels."""
        values = random.Random(1)
        self.cases += 1
        path, results = self.tmp / f"{self.cases}.safetensors", self.tmp / "results.safetensors"

        def tensor(*shape):
            return Tensor.of(dtype, shape, [values.uniform(-1, 1) for _ in range(math.prod(shape))])

        def on_cpu(case):
            self.cli("run", case.save(path), "--device", "cpu", "-o", results)
            return Case.load(results).tensors

        inputs = {"q": tensor(1, heads, seq[0], dim)}
        inputs |= {name: tensor(1, 1, seq[1], dim) for name in "kv"}
        case = Case({"op": "attention_forward", **metadata}).changed(**inputs)
        if backward:
            inputs |= on_cpu(case) | {"dout": tensor(1, heads, seq[0], dim)}
            case = Case({"op": "attention_backward", **metadata}).changed(**inputs)
        for name, expected in on_cpu(case).items():
            case = case.changed(**{f"expected.{name}": expected, f"atol.{name}": "3e-2"})
        return case.save(path)

    def verdict(self, case, *flags):
        report = self.cli_json("explain", case, "--device", "gpu:0", *flags, status=None)
        (verdict,) = [entry for entry in report["candidates"] if entry["provider"] == "aiter"]
        return verdict

    def assert_declined(self, case, code, phrase, *flags):
        verdict = self.verdict(case, *flags)
        self.assertFalse(verdict["accepted"])
        self.assertEqual(verdict["reason"]["code"], code, verdict)
        self.assertIn(phrase, verdict["reason"]["message"])

    def assert_served_by(self, provider, case, *flags):
        result = self.cli("run", case, "--device", "gpu:0", "--json", *flags)
        self.assertEqual((result.json["provider"], result.json["passed"]), (provider, True))
        return result


class Finding(AiterTestCase):
    def test_a_checkout_a_variable_or_a_wheel(self):
        case = self.case()
        self.assert_declined(case, "not_found", "no library")
        hsa = aiter_files.write_hsa(self.tmp / "site/aiter_meta/hsa")
        for name, value in (
            ("AITER_ASM_DIR", hsa),
            ("ROCM_DISPATCH_LIB_PATH", hsa),
            ("ROCM_DISPATCH_LIB_PATH", hsa.parent),
            ("PYTHONPATH", self.tmp / "site"),
        ):
            with self.subTest(name=name, value=value):
                self.env[name] = str(value)
                self.assert_served_by("aiter", case)
                del self.env[name]

    def test_aotritons_images_in_either_form(self):
        images, archives = self.images(), aiter_files.archives("gfx942")
        forward, backward = self.case(), self.case(seq=(17, 100), backward=True)
        self.assert_served_by("aotriton", forward)
        for name, aks2 in archives.items():
            write(images / ARCHIVES / f"{name}.aks2", aks2)
        self.assert_served_by("aiter", forward)
        shutil.rmtree(images / ARCHIVES)
        write(images / f"{ARCHIVES}.zip", aiter_files.zipped(archives))
        self.assert_served_by("aiter", forward)
        self.assert_served_by("aiter", backward)

    def test_naming_aotriton_does_not_name_the_aiter_in_it(self):
        images = self.images()
        write(images / f"{ARCHIVES}.zip", aiter_files.zipped(aiter_files.archives("gfx942")))
        self.env["ROCM_DISPATCH_LIB_PATH"] = str(images.parent)
        self.assert_served_by("aotriton", self.case())
        self.assertEqual(self.assert_served_by("aotriton", self.case(dtype="F16")).stderr, "")

    def test_mi308_has_forward_kernels_of_its_own(self):
        (self.hsa() / "gfx942" / PLAIN.replace("MI300", "MI308")).unlink()
        case = self.case()
        self.assertTrue(self.verdict(case)["accepted"])
        self.machine(Gpu("gfx942", compute_units=80), hip=6)
        self.assert_declined(case, "no_kernels_for_arch", "MI308/fwd_hd128_bf16_rtne.co")

    def test_other_gpus_have_none(self):
        self.hsa()
        self.machine("gfx1100", hip=6)
        self.assertIn("no kernels for other GPUs", self.verdict(self.case())["reason"]["fix"])


class BadFiles(AiterTestCase):
    def test_an_unknown_release_is_rejected(self):
        (self.hsa() / "trusted.sfv").unlink()
        self.assert_declined(self.case(), "unknown_version", "differs from that of AITER")
        self.assert_served_by("builtin-gpu", self.case())

    def test_a_bad_file_costs_only_its_own_calls(self):
        folder, files = self.hsa() / "gfx942", aiter_files.files("gfx942")
        plain, causal = self.case(), self.case(causal="bottom_right")
        for contents, code, phrase in (
            (files[PLAIN][:-1], "truncated_file", "cut short"),
            (b"", "truncated_file", "cut short"),
            (files[PLAIN].replace(b"stand", b"STAND"), "unknown_version", "its CRC-32 is"),
            (files[CAUSAL], "damaged_file", f"a copy of gfx942/{CAUSAL}"),
        ):
            with self.subTest(code=code):
                write(folder / PLAIN, contents)
                self.assert_declined(plain, "no_kernels_for_arch", PLAIN)
                note = self.verdict(plain)["notes"][0]
                self.assertEqual(note["code"], code)
                self.assertRegex(note["message"], f"^fwd_hd128_bf16_rtne.co .*{phrase}")
        self.assert_served_by("builtin-gpu", plain)
        self.assert_served_by("aiter", causal)

    def test_each_file_gives_known_answers(self):
        self.hsa()
        case = self.case()
        self.env["STANDIN_HIP_KERNELS"] = "hd192x128_bf16_causal_rtne_group=nothing"
        self.assert_served_by("builtin-gpu", case)
        self.assertEqual(self.verdict(case)["reason"]["code"], "wrong_answer")

    def test_check_passes_with_what_is_left_and_doctor_names_a_cut_file(self):
        folder = self.hsa() / "gfx942"
        shutil.rmtree(folder / "fmha_v3_bwd")
        write(folder / PLAIN, b"")
        self.assertIn("1 passed, 0 failed", self.cli("check", "--provider", "aiter").stdout)
        self.assertIn("fwd_hd128_bf16_rtne.co is not used", self.cli("doctor", status=None).stdout)

    def test_a_bad_list_vouches_for_nothing(self):
        write(self.hsa() / "trusted.sfv", aiter_files.checksums().encode() + b"a.co\n")
        self.assert_declined(self.case(), "damaged_file", "is not a path and a CRC-32")

    def test_a_bad_archive_is_rejected(self):
        path, case = self.images() / f"{ARCHIVES}.zip", self.case()
        good = aiter_files.archives("gfx942")["fmha_v3_fwd"]

        def holding(aks2, *compression):
            return aiter_files.zipped({"fmha_v3_fwd": aks2}, *compression)

        def with_number(offset, value):
            return holding(good[:offset] + struct.pack("<I", value) + good[offset + 4 :])

        for contents, code, phrase in (
            (holding(good)[:100], "truncated_file", "affine_kernels.zip is not used"),
            (b"not a ZIP file", "damaged_file", "no ZIP header"),
            (holding(good, zipfile.ZIP_DEFLATED), "damaged_file", "compressed"),
            (holding(good[1:]), "damaged_file", "does not begin with AKS2"),
            (holding(good[:-9]), "damaged_file", "XZ stream"),
            (with_number(4, 100), "damaged_file", "stated size"),
            (with_number(4, 1 << 20), "damaged_file", "stated size"),
            (with_number(4, 1 << 31), "limit_exceeded", "limit 67108864"),
            (with_number(8, 5000), "limit_exceeded", "limit 4096"),
            (with_number(8, 100), "truncated_file", "cut short"),
            (with_number(12, 1 << 30), "truncated_file", "cut short"),
        ):
            with self.subTest(phrase=phrase):
                write(path, contents)
                self.assert_declined(case, code, phrase)
        self.assert_served_by("aotriton", case)

    def test_files_that_a_list_vouches_for_are_tested_even_with_the_probe_off(self):
        self.hsa()
        self.env |= {"ROCM_DISPATCH_PROBE": "off", "STANDIN_HIP_KERNELS": "fmha_fwd=nothing"}
        self.assert_served_by("builtin-gpu", self.case())

    def test_a_kernel_that_crashes_ends_only_the_probe(self):
        self.hsa()
        self.env["STANDIN_HIP_KERNELS"] = "fmha_fwd=crash"
        self.assert_served_by("builtin-gpu", self.case())
        self.assertEqual(self.verdict(self.case())["reason"]["code"], "probe_crashed")


class Calls(AiterTestCase):
    def setUp(self):
        super().setUp()
        self.hsa()

    def test_it_goes_first_only_where_it_fills_the_gpu(self):
        self.images()
        self.assert_served_by("aiter", self.case())
        for small in (self.case(heads=1), self.case(heads=4, seq=(128, 8))):
            self.assert_served_by("aotriton", small)
            self.assertIn("does not fill the GPU", self.verdict(small)["reason"]["message"])
            self.assert_served_by("aiter", small, "--provider", "aiter")

    def test_what_it_declines(self):
        for options, code, phrase in (
            ({"dtype": "F16"}, "type", "only bf16"),
            ({"dim": 64}, "head_size", "128, or 192 and 128"),
            ({"window_left": "3"}, "unsupported_mask", "window"),
            ({"causal": "top_left"}, "unsupported_mask", "top-left"),
            ({"scale": "0"}, "known_fault", "NaN"),
            ({"seq": (1, 8)}, "layout", "one row"),
        ):
            with self.subTest(**options):
                self.assert_declined(self.case(**{"seq": (9, 8)} | options), code, phrase)

    def test_gfx950_is_not_let_write_past_dk(self):
        self.machine("gfx950", hip=6)
        options = {"heads": 1, "backward": True, "causal": "bottom_right"}
        self.assert_declined(self.case(seq=(2, 257), **options), "known_fault", "writes past")
        self.assert_served_by("aiter", self.case(seq=(2, 512), **options), "--provider", "aiter")

    def test_a_snapshot_explains_as_the_machine_did(self):
        (self.tmp / "hsa/gfx942" / PLAIN).write_bytes(b"")
        cases = self.case(), self.case(causal="bottom_right"), self.case(backward=True)
        snapshot = self.tmp / "snapshot.json"
        self.cli("doctor", "--snapshot", snapshot, status=None)

        def reasons(*flags):
            return [self.verdict(case, *flags)["reason"] for case in cases]

        live = reasons()
        shutil.rmtree(self.tmp / "hsa")
        self.assertEqual(reasons("--replay", snapshot), live)


if __name__ == "__main__":
    unittest.main()
