"""Which AOTriton is chosen, what it is given, and what happens to the rest."""

import json
import math
import random
import shutil
import unittest

from framework import harness
from system.cli.case_files import Case, Tensor, path_of
from system.scenarios.support import HOST, install_aotriton

PLAIN = path_of("attention_forward_f16")
WINDOW = path_of("attention_forward_bf16_window")
MASKED = path_of("attention_forward_f16_masked_rows_not_causal")
BACKWARD = path_of("attention_backward_bf16_causal_gqa")
UNKNOWN = "0.99.0"


def releases(*, since):
    """The stand-ins from that line on, oldest first."""
    names = (harness.build_dir() / "tests/aotriton/releases.txt").read_text().split()
    return [name for name in names if int(name.split(".")[1]) >= since]


class AotritonTestCase(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.machine("gfx942", hip=6)
        self.env["ROCM_DISPATCH_PROBE"] = "off"
        self.copies = 0

    def install(self, release, *, calls_itself=None, families=None, search=True):
        """Copies a stand-in, and returns its folder. `calls_itself` changes only its label."""
        self.copies += 1
        lib = self.tmp / f"aotriton{self.copies}/lib"
        shutil.copytree(harness.build_dir() / "tests/aotriton" / release / "lib", lib, True)
        if calls_itself is not None:
            self.assertEqual(len(calls_itself), len(release))
            self.patch(lib, release, calls_itself)
        for family in lib.glob("aotriton.images/amd-*"):
            if families is not None and family.name.removeprefix("amd-") not in families:
                shutil.rmtree(family)
        if search:
            self.env["ROCM_DISPATCH_LIB_PATH"] = str(lib.parent)
        return lib

    def patch(self, lib, old, new):
        library = next(lib.glob("libaotriton*.so")).resolve()
        image = library.read_bytes()
        self.assertIn(old.encode(), image)
        library.write_bytes(image.replace(old.encode(), new.encode()))

    def case(
        self, *, batch=1, heads=(1, 1), seq=(32, 32), dim=32, bias=False, dtype="F16", **metadata
    ):
        """A case whose expected values come from the CPU kernels."""
        values = random.Random(1)

        def tensor(*shape):
            return Tensor.of(dtype, shape, [values.uniform(-2, 2) for _ in range(math.prod(shape))])

        case = Case({"op": "attention_forward", **metadata}).changed(
            q=tensor(batch, heads[0], seq[0], dim),
            k=tensor(batch, heads[1], seq[1], dim),
            v=tensor(batch, heads[1], seq[1], dim),
            bias=tensor(batch, 1, *seq) if bias else None,
        )
        path, results = self.tmp / "case.safetensors", self.tmp / "results.safetensors"
        self.cli("run", case.save(path), "--device", "cpu", "-o", results)
        for name, expected in Case.load(results).tensors.items():
            case = case.changed(**{f"expected.{name}": expected, f"atol.{name}": "5e-3"})
        return case.save(path)

    def verdicts(self, case=PLAIN, device="gpu:0"):
        report = self.cli_json("explain", case, "--device", device, status=None)
        return [entry for entry in report["candidates"] if entry["provider"] == "aotriton"]

    def assert_rejected(self, code, *phrases, case=PLAIN, device="gpu:0"):
        (verdict,) = self.verdicts(case, device)
        self.assertFalse(verdict["accepted"])
        reason = verdict["reason"]
        self.assertEqual(reason["code"], code, reason)
        for phrase in phrases:
            self.assertIn(phrase, f"{reason['message']} {reason.get('fix')}")

    def assert_served_by(self, provider, case=PLAIN, device="gpu:0", cue=""):
        result = self.cli("run", case, "--device", device, "--json", env={"STANDIN_AOTRITON": cue})
        self.assertEqual((result.json["provider"], result.json["passed"]), (provider, True))
        return result


class Order(AotritonTestCase):
    """The made-up GPU has 8 compute units."""

    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", hip=6)
        self.lib = install_aotriton(self.root, "0.14.2", "opt/rocm")

    def test_decode_on_few_heads_goes_to_the_kernels_that_split_keys(self):
        self.assert_served_by("aotriton", self.case(batch=2, heads=(4, 1), seq=(1, 300)))
        self.assert_served_by("aotriton", self.case(seq=(17, 300)))
        few = self.case(heads=(4, 1), seq=(1, 300))
        self.assert_served_by("builtin-gpu", few)
        (verdict,) = self.verdicts(few)
        self.assertTrue(verdict["accepted"])
        self.assertIn("AOTriton does not split keys", verdict["reason"]["message"])

    def test_it_goes_first_for_a_mask_only_of_keys_and_under_many_queries(self):
        for queries, rows, provider in (
            (256, 1, "aotriton"),
            (256, 256, "builtin-gpu"),
            (64, 1, "builtin-gpu"),
        ):
            case = Case({"op": "attention_forward"}).changed(
                q=Tensor.of("F16", [1, 1, queries, 8], [0] * 8 * queries),
                k=Tensor.of("F16", [1, 1, 2, 8], [0] * 16),
                v=Tensor.of("F16", [1, 1, 2, 8], [0] * 16),
                mask=Tensor("BOOL", [rows, 2], b"\1" * 2 * rows),
            )
            report = self.cli_json("explain", case.save(self.tmp / "masked.safetensors"))
            self.assertEqual(report["chosen"]["provider"], provider)

    def test_what_the_user_asks_for_outranks_the_shape(self):
        few = self.case(seq=(1, 300))
        for name, value in (("PROVIDER", "aotriton"), ("LIB_PATH", self.lib)):
            report = self.cli_json("run", few, env={f"ROCM_DISPATCH_{name}": value})
            self.assertEqual(report["provider"], "aotriton")

    def test_it_stands_in_for_decode_kernels_that_fail_their_tests(self):
        self.env["STANDIN_HIP_KERNELS"] = "rocd_decode=nothing,rocd_attention=nothing"
        self.assert_served_by("aotriton", self.case(seq=(1, 300)))

    def test_of_two_copies_the_one_that_the_program_has_loaded_serves(self):
        loaded = self.lib / "libaotriton_v2.so.0.14.2"
        (self.lib / "libaotriton_v2.so").unlink()
        shutil.copy(loaded, self.lib / "libaotriton_v2.so")
        hip = self.root / "opt/rocm/lib/libamdhip64.so.6"
        for env in ({}, {"ROCM_DISPATCH_LIB_PATH": self.lib}):
            steps = (f"dlopen@{hip}", f"dlopen@{loaded}", "attention@gpu:0", "loaded")
            served, files = self.run_program([HOST, *steps], env=env).stdout.splitlines()
            self.assertEqual(json.loads(served), {"status": "ROCD_OK", "provider": "aotriton"})
            self.assertEqual([f for f in json.loads(files) if "libaotriton" in f], [str(loaded)])


class CaseFileTest(AotritonTestCase):
    def test_case_files_pass_through_each_current_release(self):
        names = (
            *("f16", "f16_decode", "f16_many_tiles", "bf16_causal_gqa_bshd", "bf16_window"),
            *("f16_masked_rows_not_causal", "f16_varlen", "f32_large_logits"),
        )
        self.env["ROCM_DISPATCH_PROVIDER"] = "aotriton"
        for release in ("0.11.2", *releases(since=12)):
            self.install(release)
            for name in names:
                with self.subTest(release=release, case=name):
                    self.assert_served_by("aotriton", path_of(f"attention_forward_{name}"))

    def test_the_others_fall_back(self):
        self.install("0.13.0")
        for name, code in (
            ("f16_masked_rows", "unsupported_bias"),
            ("f16_more_queries_than_keys", "known_fault"),
            ("f32_bias", "layout"),
            ("f32_odd_dims_scale", "head_size"),
        ):
            with self.subTest(name):
                case = path_of(f"attention_forward_{name}")
                self.assert_rejected(code, case=case)
                self.assert_served_by("builtin-gpu", case)


class BackwardTest(AotritonTestCase):
    def test_case_files_pass_through_each_release_with_a_backward(self):
        for release in ("0.11.2-suffixed", *releases(since=9)):
            self.install(release)
            for case in (BACKWARD, path_of("attention_backward_f32")):
                with self.subTest(release=release, case=case):
                    self.assert_served_by("aotriton", case)

    def test_a_bottom_right_window_over_packed_sequences_is_declined(self):
        self.install("0.13.0")
        case = path_of("attention_backward_f16_varlen_window")
        self.assert_rejected("unsupported_mask", case=case)

    def test_other_releases_serve_only_forward(self):
        self.install("0.8.2")
        self.assert_rejected("unsupported_version", "from AOTriton 0.9.0", "0.8.2", case=BACKWARD)
        self.install("0.14.2", calls_itself=UNKNOWN)
        self.assert_rejected("unsupported_version", UNKNOWN, "Update rocm_dispatch", case=BACKWARD)

    def test_missing_images_are_seen_in_the_files(self):
        lib = self.install("0.13.0")
        (lib / "aotriton.images/amd-gfx942/flash/bwd_kernel_dq.zip").unlink()
        self.assert_rejected(
            "no_kernels_for_arch", "bwd_kernel_dq for gfx942", f"in {lib}", case=BACKWARD
        )
        self.assert_served_by("aotriton")

    def test_a_build_without_the_entry_point_serves_forward(self):
        self.patch(self.install("0.13.0"), "8attn_bwd", "8attn_dwb")
        self.assert_rejected("missing_symbol", "backward", case=BACKWARD)
        self.assert_served_by("aotriton")

    def test_the_probe_tries_backward(self):
        del self.env["ROCM_DISPATCH_PROBE"]
        self.install("0.13.0")
        arguments = ("run", BACKWARD, "--provider", "aotriton")
        result = self.cli(*arguments, env={"STANDIN_AOTRITON": "write_zeros"}, status=1)
        self.assertIn("known-answer", result.stderr)

    def test_the_probe_rejects_a_build_with_a_single_head_size(self):
        del self.env["ROCM_DISPATCH_PROBE"]
        self.install("0.13.0")
        for case, size in ((PLAIN, 128), (BACKWARD, 256)):
            env = {"STANDIN_AOTRITON": f"only_head_{size}"}
            result = self.cli("run", case, "--provider", "aotriton", env=env, status=1)
            self.assertIn("known-answer", result.stderr)
            self.assertIn(f"D {2 * size}", result.stderr)

    def test_miscompiled_head_sizes_on_gfx950(self):
        self.machine("gfx950", hip=6)
        case = Case.load(BACKWARD)
        wider = {
            name: Tensor("BF16", [*old.shape[:3], 48], bytes(2 * 48 * math.prod(old.shape[:3])))
            for name, old in case.tensors.items()
            if len(old.shape) == 4
        }
        path = case.changed(**wider).save(self.tmp / "wider.safetensors")
        self.install("0.9.2")
        self.assert_rejected("known_fault", "gfx950", "0.10.0 or later", case=path)
        self.install("0.11.2")
        if harness.has_kernels("gfx950"):
            self.assertTrue(self.verdicts(path)[0]["accepted"])
        else:
            self.assert_rejected("no_fixup_kernel", "gfx950", case=path)


class SelectionTest(AotritonTestCase):
    def test_images_for_another_gpu(self):
        self.machine("gfx1151", "gfx1100", hip=6)
        lib = self.install("0.13.0", families=["gfx110x"])
        self.assert_rejected(
            "no_kernels_for_arch",
            "no kernels for gfx1151",
            "has gfx110x",
            f"Install the amd-gfx115x images of AOTriton 0.13.0 in {lib}/aotriton.images",
        )
        self.assert_served_by("aotriton", device="gpu:1")

    def test_gfx1151_shares_the_images_of_gfx1100_in_0_11(self):
        self.machine("gfx1151", hip=6)
        self.install("0.11.2", families=["gfx11xx"])
        self.assertTrue(self.verdicts()[0]["accepted"])
        self.install("0.10.0", families=["gfx11xx"])
        self.assert_rejected("no_kernels_for_arch", "does not support", "0.11.0 or later")

    def test_images_in_the_form_of_another_release_do_not_count(self):
        lib = self.install("0.13.0", families=[])
        older = self.install("0.12.0", search=False)
        shutil.copytree(older / "aotriton.images", lib / "aotriton.images", dirs_exist_ok=True)
        self.assert_rejected("no_kernels_for_arch", "has none at all")

    def test_a_gpu_that_no_release_supports(self):
        self.machine("gfx1030", hip=6)
        self.install("0.13.0")
        self.assert_rejected("no_kernels_for_arch", "no kernels for gfx1030", "gfx90a, gfx942")

    def test_the_version_comes_from_the_contents_and_not_the_name(self):
        for release in ("0.7.0", "0.8.2", "0.9.2", "0.11.2-suffixed"):
            with self.subTest(release):
                lib = self.install(release)
                renamed = next(lib.glob("*.so")).resolve().rename(lib / "libattention.so.3")
                self.env["ROCM_DISPATCH_LIB_PATH"] = str(renamed)
                self.assertEqual(self.verdicts()[0]["version"], release.partition("-")[0])
                self.assert_served_by("aotriton")

    def test_a_wheels_soname_leaves_the_comment_to_go_by(self):
        self.patch(self.install("0.12.0"), "_v2.so.0.12.0", "_v2-ab12cd.so")
        self.assertEqual(self.verdicts()[0]["version"], "0.12.0")

    def test_files_that_cannot_be_called(self):
        self.install("0.8.2", calls_itself="0.6.0")
        self.assert_rejected("unsupported_version", "0.6.0", "0.7.0")
        self.install("0.8.2", calls_itself="0.9.2")
        self.assert_rejected("missing_symbol", "AOTriton 0.9.2", "attn_fwd")
        self.install("0.13.0", calls_itself="custom")
        self.assert_rejected("unknown_version")
        self.patch(self.install("0.13.0"), "8attn_fwd", "8attn_bwd")
        self.assert_rejected("missing_symbol", "exports no")

    def test_a_build_for_another_hip_is_passed_over(self):
        folders = [self.install(release) for release in ("0.13.0-hip7", "0.11.2")]
        self.env["ROCM_DISPATCH_LIB_PATH"] = ":".join(map(str, folders))
        accepted = {entry["version"]: entry["accepted"] for entry in self.verdicts()}
        self.assertEqual(accepted, {"0.13.0": False, "0.11.2": True})
        self.assert_served_by("aotriton")

    def test_0_8_2_is_chosen_over_0_8_0_beside_it(self):
        newer = self.install("0.8.2", search=False) / "libaotriton_v2.so.0.8.2"
        lib = self.install("0.8.0")
        shutil.copy(newer, lib)
        for case in (PLAIN, MASKED):
            self.assertEqual(
                self.cli_json("explain", case)["chosen"]["path"], f"{lib}/{newer.name}"
            )
            self.assert_served_by("aotriton", case)

    def test_head_size_512_is_declined_on_gfx11_only(self):
        self.machine("gfx1151", "gfx1201", hip=6)
        self.install("0.13.0")
        case = self.case(seq=(3, 5), dim=512)
        self.assert_rejected("head_size", "head size 512, limit 256 on gfx1151", case=case)
        self.assert_served_by("aotriton", case, "gpu:1")

    def test_head_size_512_came_with_0_8_1(self):
        case = self.case(seq=(3, 5), dim=512)
        self.install("0.8.0")
        self.assert_rejected("head_size", "limit 256", case=case)
        self.install("0.8.2", calls_itself="0.8.1")
        self.assert_served_by("aotriton", case)

    def test_another_versions_fixup_kernels_are_passed_over(self):
        name = "aotriton-fixups-gfx942.co"
        ours = (harness.build_dir() / "lib/rocm_dispatch" / name).read_bytes()
        (self.install("0.13.0") / name).write_bytes(ours.replace(b"_rows_v2", b"_rows_v1"))
        self.assert_served_by("aotriton", MASKED)

    def test_without_a_fixup_kernel_only_final_results_are_served(self):
        self.machine("gfx1030", hip=6)
        images = self.install("0.14.2", calls_itself=UNKNOWN) / "aotriton.images"
        (images / "amd-gfx942").rename(images / "amd-gfx1030")
        self.assert_rejected("no_fixup_kernel", "aotriton-fixups-gfx1030.co", case=MASKED)
        # No build has them for a GPU that no known release serves.
        self.assertNotIn("ROCM_DISPATCH_GPU_TARGETS", str(self.verdicts(MASKED)))
        self.assert_served_by("aotriton")


class MisbehaviourTest(AotritonTestCase):
    def test_a_failing_library_hands_the_call_on(self):
        self.install("0.13.0")
        for cue, message in (
            ("missing_image", "the kernel's image is missing (400)"),
            ("throw", "it threw"),
            ("other_gpu", "it was not built for this GPU (209)"),
        ):
            with self.subTest(cue):
                self.assertIn(message, self.assert_served_by("builtin-gpu", cue=cue).stderr)

    def test_the_known_releases_end_with_the_newest_stand_in(self):
        newest = releases(since=7)[-1]
        following = f"0.{int(newest.split('.')[1]) + 1}.0"
        for label, notes in ((newest, []), (following, ["unknown_release"])):
            self.install(newest, calls_itself=label)
            self.assertEqual([note["code"] for note in self.verdicts()[0]["notes"]], notes, label)

    def test_an_unknown_release_must_earn_its_place(self):
        self.install("0.14.2", calls_itself=UNKNOWN)
        self.assertIn("unknown_release", [note["code"] for note in self.verdicts()[0]["notes"]])
        self.assert_served_by("aotriton")
        for cue in ("write_nothing", "write_zeros"):
            self.assertIn("known-answer", self.assert_served_by("builtin-gpu", cue=cue).stderr)

    def test_an_unknown_release_with_another_layout_is_harmless(self):
        lib = self.install("0.11.2", calls_itself=UNKNOWN)
        (lib / "aotriton.images/amd-gfx942/flash/attn_fwd.zip").touch()
        self.assertIn("layout", self.assert_served_by("builtin-gpu").stderr)

    def test_an_experimental_arch_must_earn_its_place(self):
        self.machine("gfx1151", hip=6)
        self.install("0.11.2")
        self.assertIn("experimental_arch", [note["code"] for note in self.verdicts()[0]["notes"]])
        self.assert_served_by("aotriton")
        arguments = ("run", PLAIN, "--provider", "aotriton")
        result = self.cli(*arguments, env={"STANDIN_AOTRITON": "write_zeros"}, status=1)
        self.assertIn("known-answer", result.stderr)


class KnownFaultTest(AotritonTestCase):
    def assert_fault(self, release, fixed, case, phrase):
        self.install(release)
        fix = [f"AOTriton {fixed} or later"] if fixed else []
        self.assert_rejected("known_fault", f"AOTriton {release}", phrase, *fix, case=case)
        self.assert_served_by("builtin-gpu", case)

    def assert_wrong_if_trusted(self, release, label, case):
        self.install(release, calls_itself=label)
        report = self.cli_json("run", case, "--provider", "aotriton", status=1)
        self.assertEqual((report["provider"], report["passed"]), ("aotriton", False))

    def test_grouped_heads_in_0_7(self):
        self.assert_fault("0.7.0", "0.8.0", self.case(heads=(4, 2)), "wrong KV heads")

    def test_causal_alignment_in_0_7(self):
        case = self.case(seq=(16, 32), causal="top_left")
        self.assert_fault("0.7.0", "0.8.0", case, "shifts its causal mask")

    def test_bias_before_0_8_2(self):
        case = self.case(batch=2, bias=True)
        self.assert_fault("0.8.0", "0.8.2", case, "bias mask")
        self.assert_wrong_if_trusted("0.8.0", "0.8.2", case)

    def test_bias_in_0_10(self):
        self.assert_fault("0.10.0", "0.11.0", MASKED, "bias kernels")

    def test_windows_before_0_11_2(self):
        for release in ("0.10.0", "0.11.1"):
            self.assert_fault(release, "0.11.2", WINDOW, "left window for both sides")
        self.assert_wrong_if_trusted("0.11.1", "0.11.2", WINDOW)

    def test_rows_without_keys(self):
        case = self.case(seq=(300, 20), causal="bottom_right")
        for release in ("0.11.2", "0.13.0", "0.14.2"):
            self.assert_fault(release, None, case, "leaves rows unwritten")
        self.assert_fault("0.13.0", None, self.case(seq=(64, 8), window_left="4"), "without keys")

    def test_gfx950_is_held_to_tritons_kernels(self):
        self.machine("gfx950", hip=6)
        self.install("0.14.2")
        self.assert_served_by("aotriton")

    def test_gfx110x_in_0_11_0(self):
        self.machine("gfx1100", "gfx1101", "gfx1151", hip=6)
        self.install("0.11.1", calls_itself="0.11.0")
        for device, case in (("gpu:0", PLAIN), ("gpu:1", BACKWARD)):
            self.assert_rejected("known_fault", "0.11.1 or later", case=case, device=device)
        self.assertTrue(self.verdicts(device="gpu:2")[0]["accepted"])
        self.install("0.11.1")
        self.assertTrue(self.verdicts()[0]["accepted"])

    def test_masked_f32_with_head_size_80_on_gfx1150(self):
        self.machine("gfx1150", "gfx1151", hip=6)
        self.install("0.12.0")
        for dim, device, accepted in ((80, 0, False), (96, 0, True), (80, 1, True)):
            case = self.case(dim=dim, dtype="F32", causal="top_left")
            (verdict,) = self.verdicts(case, f"gpu:{device}")
            self.assertEqual(verdict["accepted"], accepted, verdict)
            self.assertEqual("LSE of NaN" in str(verdict), not accepted)

    def test_small_heads_on_gfx950(self):
        case = self.case(dim=16)
        self.install("0.11.2")
        self.assert_served_by("aotriton", case)
        self.machine("gfx950", hip=6)
        self.assert_rejected("known_fault", "gfx950", "0.12.0 or later", case=case)
        self.install("0.12.0")
        self.assert_served_by("aotriton", case)


if __name__ == "__main__":
    unittest.main()
