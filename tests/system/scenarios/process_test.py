"""Living in someone else's process: its HIP runtime, its forks, its start-up time."""

import os
import shutil
import unittest

from framework.harness import Gpu
from libraries.blas.vendors import Vendors
from system.scenarios.support import GEMM, HOST, Scenario, install_aotriton
from system.tuning.support import TimedMachine


def runtimes(loaded):
    return [path for path in loaded if "libamdhip64" in path]


class OneRuntime(Scenario):
    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", hip=6)
        Vendors(self.root, ["gfx942"]).rocblas()
        site = "venv/lib/python3.12/site-packages"
        self.wheel = self.root.install_hip(7, f"{site}/torch/lib", name="libamdhip64.so")

    def test_the_loaded_runtime_is_used_and_no_second_is_brought(self):
        result, explained, loaded = self.host(
            f"dlopen@{self.wheel}", "gemm@gpu:0", "explain@gpu:0", "loaded"
        )
        self.assertEqual(result, {"status": "ROCD_OK", "provider": "builtin-gpu"})
        self.assertEqual(runtimes(loaded), [str(self.wheel)])
        self.assertFalse([path for path in loaded if "rocblas" in path])
        self.assertEqual(
            self.candidate(explained, "rocblas")["reason"]["code"], "second_hip_runtime"
        )

    def test_the_python_environments_runtime_comes_first(self):
        self.env["VIRTUAL_ENV"] = str(self.root / "venv")
        result, loaded = self.host("gemm@gpu:0", f"dlopen@{self.wheel}", "loaded")
        self.assertEqual(result["status"], "ROCD_OK")
        self.assertEqual(runtimes(loaded), [str(self.wheel)])

    def test_a_pythons_user_site_counts_as_its_environment(self):
        python = shutil.copy(HOST, self.root.write("usr/bin/python3.12"))
        os.chmod(python, 0o755)
        # The running interpreter is searched only without a sysroot. Nothing here touches a GPU.
        del self.env["ROCM_DISPATCH_SYSROOT"]
        self.env["PYTHONUSERBASE"] = str(self.root / "venv")
        for variables, found in [({}, True), ({"PYTHONNOUSERSITE": 1}, False)]:
            runtime = self.run_program([python, "describe"], env=variables).json["runtime"] or {}
            self.assertEqual(runtime.get("path") == str(self.wheel), found)

    def test_a_host_with_two_runtimes_is_refused_naming_both(self):
        other = self.root / "opt/rocm/lib/libamdhip64.so.6"
        gpu, cpu = self.host(f"dlopen@{self.wheel}", f"dlopen@{other}", "gemm@gpu:0", "gemm@cpu")
        self.assertEqual(gpu["status"], "ROCD_NO_DEVICE")
        self.assertIn(str(self.wheel), gpu["message"])
        self.assertIn(str(other), gpu["message"])
        self.assertEqual(cpu["status"], "ROCD_OK")

    def test_a_second_runtime_is_noticed_when_a_call_may_be_using_it(self):
        self.env["ROCM_DISPATCH_PROVIDER"] = "builtin-gpu"
        steps = ("gemm@gpu:0", "false-stream@gpu:0", "unknown-memory@gpu:0")
        _, ours, *strange = self.host("gemm@gpu:0", f"dlopen@{self.wheel}", *steps)
        self.assertEqual(ours["status"], "ROCD_OK")
        for result in strange:
            self.assertEqual(result["status"], "ROCD_NO_DEVICE")
            self.assertIn("two HIP runtimes", result["message"])


class Fork(Scenario):
    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", hip=6)

    def test_it_matters_who_started_hip_and_when(self):
        start = f"start-hip@{self.root}/opt/rocm/lib/libamdhip64.so.6"
        (result,) = self.host(start, "fork", "gemm@gpu:0")
        self.assertIn("forked after HIP was initialised", result["message"])
        self.served("fork", start, "gemm@gpu:0")
        self.served(start, "gemm@gpu:0")

    def test_a_child_can_destroy_a_context_that_used_a_vendor(self):
        Vendors(self.root, ["gfx942"]).rocblas()
        served = self.served("own-context", "gemm@gpu:0", "fork", "drop-context", "gemm@cpu")
        self.assertEqual(served, ["rocblas", "builtin-cpu"])

    def test_after_a_query_the_child_can_use_the_gpu(self):
        devices, _, loaded, gpu, cpu = self.host(
            "devices", "gemm@cpu", "loaded", "fork", "gemm@gpu:0", "gemm@cpu"
        )
        self.assertEqual(devices[0], "gfx942")
        self.assertEqual(runtimes(loaded), [])
        self.assertEqual([gpu["status"], cpu["status"]], ["ROCD_OK", "ROCD_OK"])

    def test_after_hip_has_started_the_child_is_told_so(self):
        _, gpu, cpu = self.host("gemm@gpu:0", "fork", "gemm@gpu:0", "gemm@cpu")
        self.assertEqual(gpu["status"], "ROCD_NO_DEVICE")
        self.assertIn("forked after HIP was initialised", gpu["message"])
        self.assertEqual(cpu["status"], "ROCD_OK")


class Scratch(TimedMachine):
    def test_releasing_gives_all_of_it_back_and_calls_go_on(self):
        self.script("2 1", "3")  # The winner is a variant that needs a workspace.
        free, call = "free-memory@libamdhip64.so.6", "gemm@gpu:0"
        _, before, first, during, after, second = self.host(
            "tune@gpu:0", free, call, free, "release-scratch", free, call
        )
        self.assertLess(during, before)
        self.assertEqual(after, before)
        self.assertEqual([first, second], [{"status": "ROCD_OK", "provider": "usual"}] * 2)


class Output(Scenario):
    def test_a_warning_into_a_closed_pipe_does_not_end_the_host(self):
        self.served("break-stderr", "gemm@cpu", env={"ROCM_DISPATCH_LIB_PATH": "/nowhere"})


class Laziness(Scenario):
    def test_magma_is_never_opened_for_attention(self):
        root = self.machine("gfx942", hip=6)
        vendors = Vendors(root, ["gfx942"])
        vendors.rocblas()
        vendors.magma()
        install_aotriton(root, "0.13.0", "opt/rocm")
        result, loaded = self.host("attention@gpu:0", "loaded", env={"ROCM_DISPATCH_LOG": "trace"})
        self.assertEqual(result, {"status": "ROCD_OK", "provider": "aotriton"})
        self.assertNotIn("magma", " ".join(loaded) + self.stderr.replace(str(self.tmp), ""))

    def test_info_and_explain_leave_hip_alone(self):
        Vendors(self.machine("gfx942", hip=6), ["gfx942"]).rocblas()
        trace = self.tmp / "hip-calls"
        self.env["STANDIN_HIP_TRACE"] = str(trace)
        self.cli("info")
        self.cli("explain", GEMM)
        self.assertFalse(trace.exists())
        self.cli("run", GEMM)
        self.assertTrue(trace.exists())


class Numbering(Scenario):
    def test_hip_is_believed_over_sysfs(self):
        Vendors(self.machine("gfx942", "gfx1100", hip=6), ["gfx1100"]).rocblas()
        before, first, second, after = self.host(
            "devices", "gemm@gpu:0", "gemm@gpu:1", "devices", env={"STANDIN_HIP_ORDER": "1,0"}
        )
        self.assertEqual((before[:2], after[:2]), (["gfx942", "gfx1100"], ["gfx1100", "gfx942"]))
        self.assertEqual(first, {"status": "ROCD_OK", "provider": "rocblas"})
        self.assertEqual(second, {"status": "ROCD_OK", "provider": "builtin-gpu"})

    def test_a_partition_is_recognised_by_a_hip_that_gives_its_cards_address(self):
        self.machine(Gpu("gfx942", bus=3), Gpu("gfx942", bus=3, partition=1), hip=5)
        self.served("gemm@gpu:0", "gemm@gpu:1")
        variables = {"ROCR_VISIBLE_DEVICES": 1, "HSA_OVERRIDE_GFX_VERSION": "9.0.10"}
        (result,) = self.host("gemm@gpu:0", env=variables)
        self.assertIn("whose instructions it cannot run", result["message"])

    def test_a_partition_keeps_its_own_faults_when_hip_numbers_it_differently(self):
        self.machine(*(Gpu("gfx942", bus=3, partition=number) for number in range(3)), hip=7)
        # KFD's node 3 is the last partition, which HIP is made to number 1.
        variables = {"HSA_OVERRIDE_GFX_VERSION_3": "9.0.10", "STANDIN_HIP_ORDER": "0,2,1"}
        overridden, sound = self.host("gemm@gpu:1", "gemm@gpu:2", env=variables)
        self.assertIn("whose instructions it cannot run", overridden["message"])
        self.assertEqual(sound["status"], "ROCD_OK")

    def test_a_handle_that_is_no_stream_is_refused(self):
        self.machine("gfx942", hip=7)
        (result,) = self.host("false-stream@gpu:0")
        self.assertEqual(result["status"], "ROCD_RUNTIME_ERROR")
        self.assertIn("query the stream", result["message"])

    def test_a_missing_gpu_or_runtime_is_explained(self):
        self.machine("gfx942", hip=6)
        (result,) = self.host("gemm@gpu:1")
        self.assertEqual(result["status"], "ROCD_NO_DEVICE")
        self.assertIn("no gpu:1", result["message"])
        self.machine("gfx942")
        (result,) = self.host("gemm@gpu:0")
        self.assertEqual(result["status"], "ROCD_NO_DEVICE")
        self.assertIn("libamdhip64", result["message"])
        self.assertEqual(self.cli_json("run", GEMM)["device"], "cpu")

    def test_under_wsl_the_helper_lists_the_gpus(self):
        self.machine("gfx1100", hip=6, wsl=True)
        devices, loaded, result = self.host("devices", "loaded", "fork", "gemm@gpu:0")
        self.assertEqual(devices[0], "gfx1100")
        self.assertEqual(runtimes(loaded), [])
        self.assertEqual(result["status"], "ROCD_OK")
        self.assertNotIn("amdgpu", self.cli("info").stdout)


if __name__ == "__main__":
    unittest.main()
