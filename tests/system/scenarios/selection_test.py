"""Choosing among many files, on machines with more than one kind of GPU."""

import unittest
from pathlib import Path

from framework.harness import Gpu
from libraries.blas.vendors import Vendors
from system.scenarios.support import ATTENTION, GEMM, Scenario, install_aotriton


class MixedMachine(Scenario):
    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", "gfx1100", hip=6)

    def verdicts(self, case, device, provider):
        """The chosen file's prefix, and the reason's code for each of the provider's others."""
        explained = self.cli_json("explain", case, "--device", device)
        for candidate in explained["candidates"]:
            if candidate["path"] != explained["chosen"]["path"]:
                self.assertTrue(candidate["reason"]["message"], candidate)
        self.assertEqual(explained["chosen"]["provider"], provider)
        return {
            Path(c["path"]).relative_to(self.root / "opt").parts[0]: (c["reason"] or {}).get("code")
            for c in explained["candidates"]
            if c["provider"] == provider
        }

    def test_each_gpu_gets_its_aotriton_and_every_other_file_a_reason(self):
        install_aotriton(self.root, "0.13.0-hip7", "opt/rocm-7.0")
        install_aotriton(self.root, "0.13.0", "opt/rocm-6.4", ["amd-gfx942"])
        install_aotriton(self.root, "0.11.2", "opt/rocm-6.3", ["amd-gfx11xx"])
        self.root.write("opt/rocm-6.2/lib/libaotriton_v2.so", "INPUT(something else)")
        common = {"rocm-7.0": "second_hip_runtime", "rocm-6.2": "not_elf"}
        self.assertEqual(
            self.verdicts(ATTENTION, "gpu:0", "aotriton"),
            common | {"rocm-6.4": None, "rocm-6.3": "no_kernels_for_arch"},
        )
        self.assertEqual(
            self.verdicts(ATTENTION, "gpu:1", "aotriton"),
            common | {"rocm-6.4": "no_kernels_for_arch", "rocm-6.3": None},
        )

    def test_each_gpu_gets_its_magma_and_every_other_file_a_reason(self):
        for prefix, hip, archs in [
            ("rocm-7.0", 7, ["gfx942", "gfx1100"]),
            ("rocm-6.4", 6, ["gfx942"]),
            ("rocm-6.3", 6, ["gfx1100"]),
            ("rocm-6.2", 6, ["gfx942", "gfx1100"]),
        ]:
            vendors = Vendors(self.root, archs, hip, f"opt/{prefix}/lib")
            vendors.rocblas()
            vendors.magma()
        for device, chosen, other in [
            ("gpu:0", "rocm-6.4", "rocm-6.3"),
            ("gpu:1", "rocm-6.3", "rocm-6.4"),
        ]:
            self.assertEqual(
                self.verdicts(GEMM, device, "magma"),
                {
                    "rocm-7.0": "second_hip_runtime",
                    chosen: None,
                    other: "no_tensile_data",
                    "rocm-6.2": "outranked",
                },
            )

    def test_the_override_outranks_the_default_order(self):
        vendors = Vendors(self.root, ["gfx942"])
        rocblas = vendors.rocblas()
        vendors.magma()
        self.assertEqual(self.served("gemm@gpu:0"), ["magma"])
        self.env["ROCM_DISPATCH_LIB_PATH"] = str(rocblas)
        self.assertEqual(self.served("gemm@gpu:0"), ["rocblas"])
        self.env["ROCM_DISPATCH_PROVIDER"] = "builtin-gpu"
        self.assertEqual(self.served("gemm@gpu:0"), ["builtin-gpu"])


class Machines(Scenario):
    def test_the_card_is_recommended_over_the_integrated_gpu_in_either_order(self):
        gpus = [Gpu("gfx1036", compute_units=2), Gpu("gfx1100", compute_units=96)]
        for order in (gpus, gpus[::-1]):
            Vendors(self.machine(*order, hip=6), ["gfx1100"]).rocblas()
            *devices, cpu = self.cli_json("info")["devices"]
            self.assertFalse(cpu["recommended"])
            self.assertEqual([d["arch"] for d in devices], [gpu.arch for gpu in order])
            for device in devices:
                is_card = device["arch"] == "gfx1100"
                self.assertEqual(device["recommended"], is_card)
                (gemm,) = (c for c in device["choices"] if (c["op"], c["type"]) == ("gemm", "f32"))
                self.assertEqual(gemm["provider"] == "rocblas", is_card)

    def test_a_forgotten_override_sends_no_gfx12_code_to_a_gfx11_gpu(self):
        Vendors(self.machine("gfx1201", "gfx1151", hip=7), ["gfx1201"], hip=7).rocblas()
        self.env["HSA_OVERRIDE_GFX_VERSION"] = "12.0.1"
        archs = [(d["arch"], d["physical_arch"]) for d in self.cli_json("info")["devices"][:2]]
        self.assertEqual(archs, [("gfx1201", "gfx1201"), ("gfx1201", "gfx1151")])
        good, bad = self.host("gemm@gpu:0", "gemm@gpu:1")
        self.assertEqual((good["status"], bad["status"]), ("ROCD_OK", "ROCD_NO_DEVICE"))
        self.assertIn("HSA_OVERRIDE_GFX_VERSION", bad["message"])
        self.assertIsNone(self.cli_json("explain", GEMM, "--device", "gpu:1", status=1)["chosen"])

    def test_both_versions_are_shown_when_rocm_and_hip_differ(self):
        root = self.machine("gfx942", hip="7.15.0")
        root.write("opt/rocm/.info/version", "10.0.0\n")
        Vendors(root, ["gfx942"], hip=7).rocblas()
        runtime = self.cli_json("info")["runtime"]
        self.assertEqual((runtime["version"], runtime["rocm_version"]), ("7.15.0", "10.0.0"))
        self.assertEqual(self.served("gemm@gpu:0"), ["rocblas"])


if __name__ == "__main__":
    unittest.main()
