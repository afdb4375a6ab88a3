"""The probe: a library is tried in a child process first, and the verdict is kept."""

import glob
import json
import os
import shutil
import signal
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from framework import harness
from libraries.blas.vendors import Vendors
from system.scenarios.support import ATTENTION, GEMM, HOST, Scenario, install_aotriton


def is_link_to(link, path):
    try:
        return os.readlink(link) == str(path.resolve())
    except OSError:  # It has been closed, or is another user's.
        return False


class Probe(Scenario):
    def setUp(self):
        super().setUp()
        self.use_plugins("first", "second", "third")
        self.cache = Path(self.env["ROCM_DISPATCH_HOME"]) / "probes"

    def loads(self, program="rocm-dispatch-probe"):
        """The plug-ins that `program` has loaded since this was last asked."""
        log = self.tmp / "loads"
        lines = log.read_text().splitlines() if log.exists() else []
        log.write_text("".join(f"{line}\n" for line in lines if not line.endswith(program)))
        return [line.split()[0] for line in lines if line.endswith(program)]

    def reason(self, provider):
        return self.candidate(self.cli_json("explain", GEMM), provider)["reason"]

    def verdict_files(self):
        return [path for path in self.cache.iterdir() if path.name != "lock"]


class Verdicts(Probe):
    def test_one_crashes_one_hangs_and_the_third_serves(self):
        self.env.update(SCRIPTED_first="crash_on_load", SCRIPTED_second="hang_on_load")
        self.env["ROCM_DISPATCH_PROBE_TIMEOUT"] = "3"
        result, explained, children = self.host("gemm@cpu", "explain@cpu", "children")
        self.assertEqual(result, {"status": "ROCD_OK", "provider": "third"})
        self.assertEqual(self.loads("scenario_host"), ["third"])
        self.assertFalse(children)
        self.assertRegex(self.stderr, r"(?s)first .*signal 11.*second .*hung")
        # The host reports all three, and so does a later process that loads nothing.
        for report in (explained, self.cli_json("explain", GEMM)):
            self.assertEqual(self.candidate(report, "first")["reason"]["code"], "probe_crashed")
            self.assertEqual(self.candidate(report, "second")["reason"]["code"], "probe_timeout")
            self.assertEqual(report["chosen"]["provider"], "third")

        del self.env["SCRIPTED_second"]
        self.assertEqual(self.served("gemm@cpu"), ["third"])
        longer = {"ROCM_DISPATCH_PROBE_TIMEOUT": "60"}
        self.assertEqual(self.served("gemm@cpu", env=longer), ["second"])

    def test_the_child_holds_none_of_the_hosts_files(self):
        held = self.tmp / "held"
        env = self.env | {"SCRIPTED_first": "hang_on_load"}
        with held.open("w") as file:
            host = subprocess.Popen([HOST, "gemm@cpu"], env=env, pass_fds=[file.fileno()])
        self.addCleanup(host.wait)
        self.addCleanup(host.kill)
        log = self.tmp / "loads"
        while host.poll() is None and not log.exists():
            time.sleep(0.01)
        links = glob.glob("/proc/[0-9]*/fd/*")
        holders = {link.split("/")[2] for link in links if is_link_to(link, held)}
        self.assertEqual(holders, {str(host.pid)})

    def test_each_way_of_going_wrong_disables_it(self):
        for cue, code, words in [
            ("crash", "probe_crashed", "signal 11"),
            ("exit", "probe_exited", 'status 0: "giving up"'),
            ("nothing", "wrong_answer", "nothing was written"),
            ("zeros", "wrong_answer", "but should be"),
            ("fail", "wrong_answer", "told to"),
        ]:
            with self.subTest(cue):
                shutil.rmtree(self.cache, ignore_errors=True)
                self.env["SCRIPTED_first"] = cue
                self.assertEqual(self.served("gemm@cpu"), ["second"])
                reason = self.reason("first")
                self.assertEqual(reason["code"], code)
                self.assertIn(words, reason["message"])

    def test_a_verdict_is_for_one_operation(self):
        # These plug-ins claim attention and compute none.
        case = GEMM.with_name("attention_forward_f32_large_logits.safetensors")
        self.assertEqual(self.cli_json("run", case)["provider"], "builtin-cpu")
        self.assertEqual(self.served("gemm@cpu"), ["first"])

    def test_a_host_that_ignores_sigchld_or_has_no_stdin(self):
        self.env["SCRIPTED_first"] = "crash"
        self.assertEqual(self.served("ignore-sigchld", "close-stdin", "gemm@cpu"), ["second"])
        self.assertEqual(self.reason("first")["code"], "probe_crashed")

    def test_explain_is_provisional_until_the_probe_and_never_starts_one(self):
        self.assertTrue(self.cli_json("explain", GEMM)["chosen"]["provisional"])
        self.assertFalse((self.tmp / "loads").exists())
        self.served("gemm@cpu")
        self.assertFalse(self.cli_json("explain", GEMM)["chosen"]["provisional"])

    def test_off_means_no_child(self):
        self.assertEqual(self.served("gemm@cpu", env={"ROCM_DISPATCH_PROBE": "OFF"}), ["first"])
        self.assertEqual(self.loads(), [])


class Inconclusive(Probe):
    def test_a_library_that_serves_no_test_call_is_not_trusted(self):
        self.assertEqual(self.served("gemm@cpu", env={"SCRIPTED_first": "decline"}), ["second"])
        self.assertIn("served none of the known-answer calls", self.stderr)
        self.assertEqual(self.loads("scenario_host"), ["second"])
        self.assertEqual(self.served("gemm@cpu"), ["first"])

    def test_every_reason_for_serving_none_is_given(self):
        self.assertEqual(self.served("gemm@cpu", env={"SCRIPTED_first": "excuses"}), ["second"])
        self.assertRegex(self.stderr, r"calls: [^;]*too_short; [^;]*too_long; [^;]*refuse\. ")

    def test_a_killed_worker_is_not_remembered(self):
        results = self.served("gemm@cpu", "gemm@cpu", env={"SCRIPTED_first": "killed"})
        self.assertEqual(results, ["second", "second"])
        self.assertEqual(self.loads(), ["first", "second"], "once a process, not once a call")
        self.assertIn("could not be tested", self.stderr)
        self.assertEqual(self.served("gemm@cpu"), ["first"])

    def test_a_killed_helper_is_not_remembered(self):
        env = self.env | {"SCRIPTED_first": "hang"}
        with subprocess.Popen([HOST, "gemm@cpu"], env=env, stdout=subprocess.PIPE) as host:
            while not (self.tmp / "loads").exists():
                time.sleep(0.01)
            for stat in Path("/proc").glob("[0-9]*/stat"):
                try:
                    parent = int(stat.read_text().rpartition(")")[2].split()[1])
                except OSError:
                    continue
                if parent == host.pid:
                    os.kill(int(stat.parent.name), signal.SIGKILL)
            self.assertEqual(json.loads(host.communicate(timeout=50)[0])["provider"], "second")
        self.assertEqual(self.served("gemm@cpu"), ["first"])

    def test_without_the_helper_the_built_in_kernels_serve(self):
        skip = shutil.ignore_patterns("rocm-dispatch-probe", "*.hsaco")
        lib = shutil.copytree(harness.build_dir() / "lib", self.tmp / "lib", ignore=skip)
        self.assertEqual(self.served("gemm@cpu", env={"LD_LIBRARY_PATH": lib}), ["builtin-cpu"])
        self.assertIn("rocm-dispatch-probe is missing", self.stderr)
        self.assertEqual(self.served("gemm@cpu"), ["first"])


class Cache(Probe):
    def test_a_warm_start_spawns_nothing(self):
        self.served("gemm@cpu")
        self.assertEqual(self.loads(), ["first"])
        self.served("gemm@cpu")
        self.assertEqual(self.loads(), [])

    def test_sixteen_processes_starting_together_probe_once(self):
        self.env["SCRIPTED_first"] = "crash"
        with ThreadPoolExecutor(16) as pool:
            served = list(pool.map(lambda _: self.served("gemm@cpu"), range(16)))
        self.assertEqual(served, [["second"]] * 16)
        self.assertEqual(self.loads(), ["first", "second"])

    def test_a_failure_lasts_a_day_or_until_it_is_checked(self):
        def age():
            for path in self.verdict_files():
                os.utime(path, (0, time.time() - 25 * 3600))

        def check():
            self.cli("check", "--provider", "first", status=None)

        for lapse in (age, check, lambda: self.cli("doctor")):
            shutil.rmtree(self.cache, ignore_errors=True)
            self.served("gemm@cpu", env={"SCRIPTED_first": "crash"})
            self.assertEqual(self.served("gemm@cpu"), ["second"])
            self.assertIn("rocm-dispatch check tests it again", self.stderr)
            lapse()
            self.assertEqual(self.served("gemm@cpu"), ["first"])

    def test_a_vendors_variable_is_part_of_what_was_tested(self):
        self.served("gemm@cpu")
        changed = {"OPENBLAS_CORETYPE": "other", "SCRIPTED_first": "crash"}
        self.assertEqual(self.served("gemm@cpu", env=changed), ["second"])

    def test_kernels_of_another_installation_are_probed(self):
        pack = min(
            (harness.build_dir() / "lib/rocm_dispatch").glob("*.so"), key=lambda p: len(p.name)
        )
        for path, probes in [(pack, 0), (shutil.copy(pack, self.tmp), 1)]:
            self.served(
                "gemm@cpu", env={"ROCM_DISPATCH_LIB_PATH": path, "ROCM_DISPATCH_LOG": "info"}
            )
            self.assertEqual(self.stderr.count("probing"), probes)

    def test_a_changed_file_is_probed_again(self):
        self.served("gemm@cpu", env={"SCRIPTED_first": "crash"})
        path = self.plugins / "librocm_dispatch_first.so"
        before = path.stat()
        path.write_bytes(path.read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assertEqual(self.served("gemm@cpu"), ["first"])

    def test_a_damaged_verdict_is_ignored_and_rebuilt(self):
        self.served("gemm@cpu")
        (path,) = self.verdict_files()
        good = path.read_bytes()
        for damaged in (
            b"",
            good[:-9],
            good[:40],
            good.replace(b"passed", b"failed"),
            b"\xff" * 99,
        ):
            self.loads()
            path.write_bytes(damaged)
            self.assertEqual(self.served("gemm@cpu"), ["first"])
            self.assertEqual((self.loads(), path.read_bytes()), (["first"], good))

    def test_a_cache_that_cannot_be_written_is_reported_and_everything_works(self):
        # Permissions would not stop root, but a file in the way does.
        self.cache.parent.write_text("")
        self.assertEqual(self.served("gemm@cpu", env={"SCRIPTED_first": "crash"}), ["second"])
        self.assertIn("probes cannot be written", self.stderr)
        self.assertIn("ROCM_DISPATCH_HOME", self.stderr)

    def test_old_verdicts_make_way(self):
        self.cache.mkdir(parents=True)
        for number in range(4100):
            (self.cache / f"{number:016x}").touch()
            os.utime(self.cache / f"{number:016x}", (number, number))
        (self.cache / "notes").touch()
        os.utime(self.cache / "notes", (0, 0))
        self.served("gemm@cpu")
        self.assertEqual(len(self.verdict_files()), 2049)
        self.assertTrue((self.cache / "notes").exists())
        self.loads()
        self.served("gemm@cpu")
        self.assertEqual(self.loads(), [])


class Vendor(Scenario):
    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", hip=6)
        self.vendors = Vendors(self.root, ["gfx942"])

    def reason(self, provider, case=GEMM):
        return self.candidate(self.cli_json("explain", case), provider)["reason"]

    def test_tensile_data_that_makes_the_first_gemm_segfault(self):
        self.vendors.rocblas(tensile=[])
        self.vendors.magma()
        tree = self.vendors.tensile("elsewhere")
        self.env["ROCBLAS_TENSILE_LIBPATH"] = str(tree)
        crashing = {"STANDIN_ROCBLAS_FAULT": "segfault"}
        self.assertEqual(self.served("gemm@gpu:0", env=crashing), ["builtin-gpu"])
        for provider in ("magma", "rocblas"):
            self.assertEqual(self.reason(provider)["code"], "probe_crashed")
        # Repairing the kernel data voids the verdicts.
        (tree / "TensileLibrary_lazy_gfx942.dat").write_text("a repaired index")
        self.assertEqual(self.served("gemm@gpu:0"), ["magma"])

    def test_a_changed_dependency_voids_the_verdict(self):
        self.vendors.rocblas()
        self.vendors.magma()
        self.served("gemm@gpu:0", env={"STANDIN_ROCBLAS_FAULT": "nothing"})
        self.assertEqual(self.reason("magma")["code"], "wrong_answer")
        self.vendors.copy("hipblas", self.vendors.soname("libhipblas"))
        self.assertEqual(self.served("gemm@gpu:0"), ["magma"])

    def test_a_library_that_writes_nothing_or_zeros(self):
        for cue in ("write_nothing", "write_zeros"):
            with self.subTest(cue):
                self.root = self.machine("gfx942", hip=6)
                install_aotriton(self.root, "0.13.0", "opt/rocm")
                served = self.served("attention@gpu:0", env={"STANDIN_AOTRITON": cue})
                self.assertEqual(served, ["builtin-gpu"])
                self.assertEqual(self.reason("aotriton", ATTENTION)["code"], "wrong_answer")

    def test_a_verdict_is_for_one_arch(self):
        archs = ["gfx942", "gfx942", "gfx1100"]
        Vendors(self.machine(*archs, hip=6), archs[1:]).rocblas()
        self.served("gemm@gpu:0", "gemm@gpu:1", "gemm@gpu:2", env={"ROCM_DISPATCH_LOG": "info"})
        self.assertEqual(self.stderr.count("probing"), 2)

    def test_full_gpu_memory_is_no_verdict(self):
        self.vendors.rocblas()
        short = {"STANDIN_HIP_MEMORY": 8 << 20}
        self.assertEqual(self.served("gemm@gpu:0", env=short), ["builtin-gpu"])
        self.assertIn("8 MiB free", self.stderr)
        self.assertEqual(self.served("gemm@gpu:0"), ["rocblas"])

    def test_the_helper_uses_the_runtime_that_the_host_loaded(self):
        wheel = self.root.install_hip(7, "wheel/lib", name="libamdhip64.so")
        Vendors(self.root, ["gfx942"], hip=7, folder="wheel/lib").rocblas()
        self.assertEqual(self.served(f"dlopen@{wheel}", "gemm@gpu:0"), ["rocblas"])
        self.assertEqual(self.stderr, "")


if __name__ == "__main__":
    unittest.main()
