"""Choosing and declining MAGMA, rocBLAS and hipBLASLt, on stand-ins that abort as they do."""

import json
import unittest

from libraries.blas.cases import GemmTest
from libraries.blas.vendors import Vendors, fill, give_release, template

F32 = "gemm_f32"
F64 = "gemm_f64_trans_a_alpha_beta"
F16 = "gemm_f16_trans_b"
WIDE_CASES = (F32, "gemm_f32_beta_zero_ignores_nan", F64)
HALF_CASES = (F16, "gemm_f16_long_sum", "gemm_bf16_batch_shared_b")


class Choice(GemmTest):
    def test_default_order(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        vendors.hipblaslt()
        for case, first in ((F32, "magma"), (F16, "hipblaslt")):
            self.assertEqual(self.order(case), [first, "rocblas", "builtin-gpu"])

    def test_tuning_makes_up_an_order_of_columns_that_every_contender_agrees_on(self):
        self.vendors().rocblas()
        record = self.tmp / "record"
        words = "matmul_quantized f32 format=gptq M=2 N=8 K=32 group_size=16"
        self.cli("run", words, env={"ROCM_DISPATCH_RECORD": record})
        problem = json.loads(record.read_text())
        problem["options"]["layout"] |= 1 << 21
        problem["tensors"]["imported"]["shape"][0] += 4 * 32
        record.write_text(json.dumps(problem) + "\n")
        (result,) = self.cli_json("tune", record, "--seconds", "1e-9")["results"]
        reasons = {each["provider"]: each["reason"] for each in result["tuning"]["contenders"]}
        self.assertEqual(reasons, {"builtin-gpu": None, "rocblas": None})

    def test_a_batch_goes_to_rocblas_before_magma(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        for dtype in ("F32", "F64"):
            case = self.product(dtype, 3, 5, batch=[4])
            self.assertEqual(self.order(case), ["rocblas", "magma", "builtin-gpu"])
            self.assert_served("rocblas", case)
            self.assert_served("magma", self.product(dtype, 3, 5, batch=[1]))
        case = self.product("F32", 3, 5, batch=[4])
        (verdict,) = self.verdicts("magma", case)
        self.assertIn("MAGMA runs a batch on generic kernels", verdict["reason"]["message"])
        self.assert_served("magma", case, "--provider", "magma")
        named = {"ROCM_DISPATCH_LIB_PATH": vendors.root / "opt/rocm/lib/libmagma.so"}
        self.assert_served("magma", case, env=named)

    def test_a_linear_layer_with_a_bias_reaches_a_vendor(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        vendors.hipblaslt()
        for dtype, first in (("F32", "magma"), ("F16", "hipblaslt"), ("BF16", "hipblaslt")):
            self.assert_served(first, self.product(dtype, 3, 5, c=[5], beta=1))
        env = {"STANDIN_HIPBLASLT_FAULT": "no_epilogue"}
        self.assert_served("rocblas", self.product("F16", 3, 5, c=[5], beta=1), env=env)

    def test_the_probe_tries_a_bias_and_every_layout(self):
        for fault in ("loses_bias", "layout_NN", "layout_NT", "layout_TN", "layout_TT"):
            with self.subTest(fault):
                vendors = self.vendors()
                vendors.rocblas()
                vendors.hipblaslt()
                env = {"STANDIN_HIPBLASLT_FAULT": fault, "ROCM_DISPATCH_PROBE": "auto"}
                result = self.assert_served("rocblas", F16, env=env)
                self.assertIn("known-answer test", result.stderr)

    def test_hipblaslt_leads_on_rdna_3_only_once_it_is_tuned_for_it(self):
        for hip, first in (("7.2.0", "rocblas"), ("7.12.0", "hipblaslt")):
            vendors = self.vendors("gfx1100", hip=hip)
            vendors.rocblas()
            vendors.hipblaslt()
            self.assertEqual(self.order(F16)[0], first)

    def test_cases_pass_through_magma_of_either_width(self):
        for bits, hip in ((32, 5), (64, 7)):
            vendors = self.vendors(hip=hip)
            vendors.rocblas()
            vendors.magma(bits)
            for case in WIDE_CASES:
                with self.subTest(bits=bits, case=case):
                    self.assert_served("magma", case, "--provider", "magma")

    def test_cases_pass_through_rocblas_and_hipblaslt(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.hipblaslt()
        for provider, cases in (("rocblas", WIDE_CASES + HALF_CASES), ("hipblaslt", HALF_CASES)):
            for case in cases:
                with self.subTest(provider=provider, case=case):
                    self.assert_served(provider, case, "--provider", provider)

    def test_magma_can_be_added_later(self):
        vendors = self.vendors()
        vendors.rocblas()
        self.assert_served("rocblas", F32)
        magma = Vendors(vendors.root, vendors.archs, folder="elsewhere").magma()
        self.assert_served("magma", F32, env={"ROCM_DISPATCH_LIB_PATH": magma})

    def test_attention_never_opens_magma(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        env = {"LD_DEBUG": "files"}
        self.assertIn("libmagma", self.assert_served("magma", F32, env=env).stderr)
        attention = self.assert_served("builtin-gpu", "attention_forward_f16_masked_rows", env=env)
        self.assertNotIn("libmagma", attention.stderr)


class TensileData(GemmTest):
    def test_only_the_device_without_data_falls_back(self):
        vendors = self.vendors("gfx942", "gfx1100")
        vendors.rocblas(tensile=["gfx1100"])
        vendors.magma()
        for provider in ("magma", "rocblas"):
            self.assert_declined(provider, F32, "no_tensile_data", "gfx942", "data for gfx1100")
        self.assert_served("builtin-gpu", F32)
        self.assert_served("magma", F32, device="gpu:1")

    def test_the_variable_replaces_the_directory_even_when_empty(self):
        vendors = self.vendors()
        vendors.rocblas()
        for value in ("", vendors.tensile("other", ["gfx90a"])):
            env = {"ROCBLAS_TENSILE_LIBPATH": value}
            self.assert_declined("rocblas", F32, "no_tensile_data", "from ROCBLAS_", env=env)
        vendors = self.vendors()
        vendors.rocblas(tensile=[])
        self.assert_served("rocblas", F32, env={"ROCBLAS_TENSILE_LIBPATH": vendors.tensile("own")})

    def test_an_earlier_or_deeper_directory_hides_the_data(self):
        for directory in ("library", "../rocblas/library", "rocblas/library/gfx942"):
            with self.subTest(directory):
                vendors = self.vendors()
                vendors.rocblas()
                vendors.tensile(directory, ["gfx90a"])
                self.assert_declined("rocblas", F32, "no_tensile_data", directory)

    def test_rocm_5_does_not_look_one_level_up(self):
        vendors = self.vendors(hip=5)
        vendors.rocblas(tensile=[])
        vendors.tensile("../rocblas/library")
        self.assert_declined("rocblas", F32, "no_tensile_data")

    def test_data_in_a_directory_for_the_arch(self):
        vendors = self.vendors()
        vendors.rocblas(tensile=[])
        vendors.tensile("rocblas/library/gfx942")
        self.assert_served("rocblas", F32)

    def test_only_newer_rocblas_looks_below_the_variable(self):
        for release, accepted in ((".0.60002", False), (".1", True)):
            vendors = self.vendors()
            give_release(vendors.rocblas(), release)
            vendors.hipblaslt()
            base = vendors.tensile("own/gfx942").parent
            env = {"ROCBLAS_TENSILE_LIBPATH": base, "HIPBLASLT_TENSILE_LIBPATH": base}
            self.assert_declined("hipblaslt", F16, "no_tensile_data", env=env)
            if accepted:
                self.assert_served("rocblas", F32, env=env)
            else:
                self.assert_declined("rocblas", F32, "no_tensile_data", env=env)

    def test_the_probe_decides_where_a_rocblas_of_unknown_release_looks(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        below = vendors.tensile("below/gfx942").parent
        hidden = vendors.tensile("hidden")
        vendors.tensile("hidden/gfx942", ["gfx90a"])
        for base, server in ((below, "magma"), (hidden, "builtin-gpu")):
            with self.subTest(base.name):
                env = {"ROCBLAS_TENSILE_LIBPATH": base}
                self.assert_served(server, F32, env=env | {"ROCM_DISPATCH_PROBE": "auto"})
                self.assert_served("builtin-gpu", F32, env=env)
                for provider in ("magma", "rocblas"):
                    self.assert_declined(provider, F32, "needs_probe", base.name, env=env)
        vendors.tensile("below")
        self.assert_served("magma", F32, env={"ROCBLAS_TENSILE_LIBPATH": below})

    def test_only_rocblas_7_has_directories_for_xnack_modes(self):
        for hip, accepted in ((6, False), (7, True)):
            vendors = self.vendors(hip=hip)
            vendors.rocblas(tensile=[])
            vendors.tensile("rocblas/library/gfx942-xnack-")
            self.assertEqual(self.verdicts("rocblas", F32)[0]["accepted"], accepted)

    def test_hipblaslt_7_prefers_its_usual_directory_under_any_name(self):
        for hip, accepted in ((6, False), (7, True)):
            for hazard in ("../Tensile/library", "hipblaslt/library/gfx942", None):
                with self.subTest(hip=hip, hazard=hazard):
                    vendors = self.vendors(hip=hip)
                    library = vendors.hipblaslt()
                    if hazard:
                        vendors.tensile(hazard, ["gfx90a"])
                    else:
                        library = library.rename(library.with_name("renamed.so"))
                    env = {"ROCM_DISPATCH_LIB_PATH": library}
                    (verdict,) = self.verdicts("hipblaslt", F16, env=env)
                    self.assertEqual(verdict["accepted"], accepted, verdict)

    def test_only_a_build_patched_for_it_reads_debians_directory(self):
        vendors = self.vendors()
        library = vendors.rocblas(tensile=[])
        vendors.magma()
        vendors.tensile("rocblas/4.1.0/library", ["gfx90a"])
        vendors.tensile("rocblas/4.4.1/library")
        self.assert_declined("rocblas", F32, "no_tensile_data")
        patched = fill(library.read_bytes(), b"/rocblas/library", b"/rocblas/4.4.1/library")
        library.write_bytes(patched)
        for provider in ("magma", "rocblas"):
            self.assert_served(provider, F32, "--provider", provider)

    def test_a_distributions_build_may_serve_a_sibling_if_the_probe_agrees(self):
        root = self.machine("gfx1035", hip=6)
        Vendors(root, ["gfx1030"], folder="usr/lib").rocblas()
        self.assert_declined("rocblas", F32, "needs_probe", "may run those for gfx1030")
        env = {"ROCM_DISPATCH_PROBE": "auto", "STANDIN_VENDOR_ARCH": "gfx1030"}
        self.assert_served("rocblas", F32, env=env)

        Vendors(self.machine("gfx1035", hip=6), ["gfx1030"], folder="usr/lib").rocblas()
        env = {"ROCM_DISPATCH_PROBE": "auto"}
        self.ask("run", F32, "gpu:0", ["--provider", "rocblas"], env=env, status=1)
        self.assert_declined("rocblas", F32, "probe_crashed", "Cannot read", env=env)

    def test_amds_build_serves_no_sibling_and_no_build_another_generation(self):
        for arch, folder in (("gfx1035", "opt/rocm/lib"), ("gfx1103", "usr/lib")):
            Vendors(self.machine(arch, hip=6), ["gfx1030", "gfx1100"], folder=folder).rocblas()
            self.assert_declined("rocblas", F32, "no_tensile_data", arch)

    def test_debians_first_build_serves_siblings_unprobed(self):
        root = self.machine("gfx1012", hip=5)
        vendors = Vendors(root, ["gfx1010"], 5, "usr/lib")
        library = vendors.rocblas(tensile=[])
        vendors.tensile("rocblas/2.47.0/library")
        image = library.read_bytes().replace(b"librocblas.so.3", b"librocblas.so.0")
        library.write_bytes(fill(image, b"/rocblas/library", b"/rocblas/2.47.0/library"))
        self.assert_served("rocblas", F32, env={"STANDIN_VENDOR_ARCH": "gfx1010"})

    def test_a_missing_device_wheel_is_named(self):
        root = self.machine("gfx1101", hip=7)
        vendors = Vendors(root, ["gfx1100"], 7, "site/_rocm_sdk_libraries/lib")
        vendors.rocblas()
        vendors.hipblaslt()
        advice, env = 'pip install "rocm[device-gfx1101]"', {"PYTHONPATH": root / "site"}
        for provider in ("rocblas", "hipblaslt"):
            self.assert_declined(provider, F16, "no_tensile_data", advice, env=env)

    def test_an_index_for_all_archs_needs_a_code_object_for_this_one(self):
        vendors = self.vendors()
        vendors.rocblas(tensile=[])
        data = f"{vendors.folder}/rocblas/library"
        vendors.root.write(f"{data}/TensileLibrary.dat", "index")
        vendors.root.write(f"{data}/Kernels.so-000-gfx90a-xnack-.hsaco")
        self.assert_declined("rocblas", F32, "no_tensile_data", "data for gfx90a")
        vendors.root.write(f"{data}/Kernels.so-000-gfx942.hsaco")
        self.assert_served("rocblas", F32)

    def test_a_renamed_rocblas_cannot_find_its_data(self):
        library = self.vendors().rocblas()
        library.rename(library.with_name("librocblas-1a2b3c4d.so.4"))
        self.assert_declined("rocblas", F32, "no_tensile_data", "own file name")

    def test_borrowed_data_does_not_supply_the_kernels_inside_rocblas(self):
        vendors = self.vendors()
        Vendors(vendors.root, ["gfx90a"]).rocblas(tensile=["gfx942"])
        vendors.magma()
        self.assert_declined("rocblas", F32, "no_kernels_for_arch", "gfx90a")
        self.assert_declined("magma", F32, "no_kernels_for_arch", "librocblas.so.4")

    def test_magma_is_judged_by_the_rocblas_that_it_would_load(self):
        vendors = self.vendors()
        vendors.rocblas()
        bundled = Vendors(vendors.root, vendors.archs, folder="bundle")
        bundled.rocblas(tensile=["gfx908"])
        env = {"ROCM_DISPATCH_LIB_PATH": bundled.magma()}
        self.assert_declined("magma", F32, "no_tensile_data", "bundle/rocblas", env=env)
        self.assert_served("rocblas", F32, env=env)


class Faults(GemmTest):
    def test_a_cuda_magma_is_never_loaded(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.root.install(template("magma_cuda"))
        self.assert_declined("magma", F32, "wrong_backend", "CUDA")
        self.assert_served("rocblas", F32)

    def test_magma_without_a_dependency(self):
        vendors = self.vendors()
        vendors.rocblas().unlink()
        vendors.magma()
        self.assert_declined("magma", F32, "missing_dependency", "libhipblas", "librocblas.so.4")

    def test_magma_for_another_arch(self):
        vendors = self.vendors()
        vendors.rocblas()
        Vendors(vendors.root, ["gfx90a"]).magma()
        self.assert_declined("magma", F32, "no_kernels_for_arch", "gfx942", "gfx90a")

    def test_magma_that_fails_to_start(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        result = self.assert_served("rocblas", F32, env={"STANDIN_MAGMA_FAULT": "init"})
        self.assertIn("magma_init returned -116", result.stderr)

    def test_a_refusal_by_rocblas_is_not_lost_inside_magma(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        self.assert_served("builtin-gpu", F32, env={"STANDIN_ROCBLAS_FAULT": 2})
        self.assert_served("builtin-gpu", F64, env={"STANDIN_ROCBLAS_FAULT": "no_f64"})

    def test_a_failure_part_way_ends_the_call(self):
        self.vendors().rocblas()
        for status in (5, 6):  # Out of memory, and an internal error.
            env = {"STANDIN_ROCBLAS_FAULT": status}
            result = self.ask("run", F32, "gpu:0", (), env=env, status=1)
            self.assertIn(f"returned status {status}", result.json["error"]["message"])

    def test_a_variable_that_makes_rocblas_round_f16_to_bf16(self):
        self.vendors().rocblas()
        name = "ROCBLAS_INTERNAL_FP16_ALT_IMPL"
        self.assert_declined("rocblas", F16, "accuracy", name, env={name: 1})
        self.assert_accepted("rocblas", F32, env={name: 1})
        self.assert_accepted("rocblas", F16, env={name: 0})

    def test_too_many_tiles(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.magma()
        for rows, accepted in ((65536, True), (65537, False)):
            case = self.zeros_case("gemm", {"a": ("F32", [rows, 1]), "b": ("F32", [1, 65536])})
            for provider in ("magma", "rocblas"):
                self.assertEqual(self.verdicts(provider, case)[0]["accepted"], accepted)

    def test_hipblaslt_without_data_or_a_kernel(self):
        vendors = self.vendors()
        vendors.rocblas()
        vendors.hipblaslt(tensile=["gfx90a"])
        self.assert_declined("hipblaslt", F16, "no_tensile_data", "HIPBLASLT_TENSILE_LIBPATH")
        env = {"HIPBLASLT_TENSILE_LIBPATH": vendors.tensile("own")}
        self.assert_served("hipblaslt", F16, env=env)
        self.assert_served("rocblas", F16, env=env | {"STANDIN_HIPBLASLT_FAULT": "no_algorithm"})

    def test_hipblaslt_of_rocm_5(self):
        self.vendors(hip=5).hipblaslt()
        self.assert_declined("hipblaslt", F16, "unsupported_version", "HIP 5")


if __name__ == "__main__":
    unittest.main()
