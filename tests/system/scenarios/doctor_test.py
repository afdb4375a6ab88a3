"""`doctor` on broken machines, and snapshots of them replayed on this one."""

import json
import os
import shutil
import struct
import unittest

from framework import harness
from libraries.blas.vendors import Vendors
from system.scenarios.support import ATTENTION, CASES, GEMM, Scenario, install_aotriton


def ask_for_executable_stack(path):
    gnu_stack = 0x6474E551
    image = bytearray(path.read_bytes())
    (start,), (size, count) = (
        struct.unpack_from("<Q", image, 32),
        struct.unpack_from("<2H", image, 54),
    )
    (at,) = (
        at
        for at in range(start, start + size * count, size)
        if struct.unpack_from("<I", image, at) == (gnu_stack,)
    )
    image[at + 4] |= 1
    path.write_bytes(image)


class Doctor(Scenario):
    def findings(self, status, env=None):
        """By code. Each has a fix, and the text says what the JSON does."""
        report = self.cli_json("doctor", status=status, env=env)
        result = self.cli("doctor", status=status, env=env)
        self.text = result.stdout
        self.assertEqual(result.stderr, "")
        for finding in report["diagnosis"]:
            self.assertIn(f"[{finding['code']}]", self.text)
            self.assertTrue(finding["fix"], finding)
        self.devices = report["devices"]
        return {finding["code"]: finding for finding in report["diagnosis"]}


class Healthy(Doctor):
    def test_no_gpu_is_no_problem(self):
        self.assertEqual(self.findings(0), {})
        self.assertRegex(self.text, r"\ANo problems: cpu \(.*\); no AMD GPU\n\Z")

    def test_a_working_machine_gets_one_line_and_its_libraries_are_probed(self):
        root = self.machine("gfx942", hip=6)
        Vendors(root, ["gfx942"]).rocblas()
        install_aotriton(root, "0.13.0", "opt/rocm")
        self.assertEqual(self.findings(0), {})
        self.assertRegex(self.text, r"\ANo problems: gpu:0 \(gfx942\), cpu \(.*\)\n\Z")
        choices = self.devices[0]["choices"]
        self.assertLessEqual({"aotriton", "rocblas"}, {choice["provider"] for choice in choices})
        self.assertFalse([choice for choice in choices if choice["provisional"]])
        self.assertIn("aotriton", self.cli("doctor", "--verbose").stdout)

    def test_wsl_gets_no_advice_about_amdgpu(self):
        self.machine("gfx1100", hip=6, wsl=True)
        self.assertEqual(self.findings(0), {})
        self.assertIn("gpu:0 (gfx1100)", self.text)
        self.machine("gfx1100", wsl=True)
        self.assertEqual(list(self.findings(1)), ["no_hip_runtime"])
        self.assertNotIn("amdgpu", self.text)


class Machine(Doctor):
    def test_three_faults_of_device_nodes_get_three_diagnoses(self):
        (self.machine("gfx942", hip=6) / "dev/kfd").unlink()
        self.assertEqual(list(self.findings(1)), ["kfd_missing"])
        for node, code in [("kfd", "kfd_unopenable"), ("dri/renderD128", "render_node_unopenable")]:
            root = self.machine("gfx942", hip=6)
            root.deny(f"dev/{node}")
            group = (root / f"dev/{node}").stat().st_gid or 993
            os.chown(root / f"dev/{node}", -1, group)
            findings = self.findings(1)
            self.assertEqual(list(findings), [code])
            self.assertIn(f"usermod -aG {group}", findings[code]["fix"])

    def test_each_visibility_filter_is_shown(self):
        self.machine(*["gfx942"] * 8, hip=6)
        findings = self.findings(1, {"ROCR_VISIBLE_DEVICES": 1, "CUDA_VISIBLE_DEVICES": 1})
        self.assertEqual(findings["all_gpus_hidden"]["fix"], "unset CUDA_VISIBLE_DEVICES")
        self.assertRegex(
            self.text,
            r"(?s)7 = gfx942.*ROCR_VISIBLE_DEVICES=`1` leaves: 0 = gfx942 at 0000:04:00.0\n"
            r".*CUDA_VISIBLE_DEVICES=`1` leaves: none",
        )

    def test_an_override_that_the_runtime_will_choke_on(self):
        self.machine("gfx1100", hip=7)
        for value, advice in [("", "unset"), ("gfx1103", "=11.0.3"), ('"11.0.0"', "=11.0.0")]:
            with self.subTest(value):
                findings = self.findings(1, {"HSA_OVERRIDE_GFX_VERSION": value})
                self.assertEqual(list(findings), ["override_malformed"])
                self.assertIn(advice, findings["override_malformed"]["fix"])
                self.assertIn("gfx1100", self.text)

    def test_a_gpu_without_a_runtime_or_kernels_or_a_working_runtime(self):
        self.machine("gfx942")
        self.assertEqual(list(self.findings(1)), ["no_hip_runtime"])
        self.machine("gfx1250", hip=7)
        self.assertIn("nothing serves", self.findings(1)["no_kernels_for_arch"]["message"])
        self.assertIn("gfx1250", self.cli("check", status=1).stdout)
        self.machine("gfx942", hip=6)
        self.assertIn("runtime_failed", self.findings(1, {"STANDIN_HIP_FAIL": "hipGetDeviceCount"}))
        self.assertIn("test_failed", self.findings(1, {"STANDIN_HIP_FAIL": "hipModuleLoadData"}))

    def test_a_name_from_the_device_stays_text(self):
        self.machine(harness.Gpu("gfx942", name='a "b"\x1b]0;c\x07'), hip=6)
        self.assertNotIn("\x1b", self.cli("doctor", "--verbose").stdout + self.cli("info").stdout)
        self.assertIn('a "b"', self.cli_json("info")["devices"][0]["name"])


class Libraries(Doctor):
    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", hip=6)
        self.vendors = Vendors(self.root, ["gfx942"])

    def test_a_broken_library_is_a_warning_since_the_gpu_still_works(self):
        self.vendors.rocblas()
        install_aotriton(self.root, "0.13.0", "opt/rocm", ["amd-gfx110x"])
        findings = self.findings(0, {"STANDIN_ROCBLAS_FAULT": "segfault"})
        self.assertEqual(set(findings), {"probe_crashed", "no_kernels_for_arch"})

    def test_a_dependency_with_an_executable_stack_is_named(self):
        rocblas = self.vendors.rocblas()
        self.vendors.magma()
        ask_for_executable_stack(rocblas)
        self.findings(0)
        self.assertRegex(self.text, rf"magma.*{rocblas.name}.*\[executable_stack\]")
        # glibc 2.41 and later refuse it, and the call then moves on.
        self.assertIn(self.served("gemm@gpu:0")[0], ("magma", "builtin-gpu"))

    def test_mistakes_in_settings(self):
        self.vendors.rocblas()
        (self.tmp / "store").write_text("")
        mistakes = {
            "ROCM_DISPATCH_LIBPATH": "/opt",
            "ROCM_DISPATCH_LIB_PATH": "~/nowhere/",
            "ROCM_DISPATCH_PROVIDER": "-magna",
        }
        self.assertEqual(
            set(self.findings(0, mistakes)),
            {"unknown_variable", "missing_search_path", "unknown_provider", "cache_unwritable"},
        )


class WithoutAGpu(Scenario):
    def test_nobody_is_told_to_install_hip(self):
        self.assertNotIn("fix:", self.cli("info").stdout)
        self.machine("gfx942")
        self.assertIn("fix:", self.cli("info").stdout)


class Snapshots(Scenario):
    def save(self, status=0, env=None):
        self.path = self.tmp / "machine.json"
        return self.cli_json("doctor", "--snapshot", self.path, status=status, env=env)

    def go_elsewhere(self):
        shutil.rmtree(self.env["ROCM_DISPATCH_SYSROOT"])
        shutil.rmtree(self.env["ROCM_DISPATCH_HOME"], ignore_errors=True)
        self.machine()

    def replay(self, *arguments, status=0):
        result = self.cli(*arguments, "--replay", self.path, "--json", status=status)
        return json.loads(result.stdout.replace("~/", f"{self.tmp}/"))

    def test_explain_and_doctor_say_the_same_elsewhere(self):
        root = self.machine("gfx942", "gfx1100", hip=6)
        vendors = Vendors(root, ["gfx942"])
        vendors.rocblas()
        vendors.magma()
        vendors.bitsandbytes("0.49.0")
        install_aotriton(root, "0.8.0", "opt/rocm")
        install_aotriton(root, "0.13.0", "opt/rocm-6.4", ["amd-gfx942"])
        diagnosis = self.save(env={"STANDIN_ROCBLAS_FAULT": "nothing", "API_TOKEN": "hunter2"})
        questions = [
            ("explain", case, "--device", device)
            for case in sorted(CASES.iterdir())
            for device in ("gpu:0", "gpu:1")
        ]
        questions.append(("explain", ATTENTION, "--device", "gpu:1", "--provider", "magma"))
        answers = [self.cli_json(*question, status=None) for question in questions]
        self.assertGreaterEqual(len({(a["chosen"] or {}).get("path") for a in answers}), 5)

        self.go_elsewhere()
        for question, answer in zip(questions, answers):
            self.assertEqual(self.replay(*question, status=None), answer, question)
        self.assertEqual(self.replay("doctor"), diagnosis)
        forced = self.replay("explain", ATTENTION, "--provider", "builtin-gpu")
        self.assertEqual(forced["chosen"]["provider"], "builtin-gpu")

        content = self.path.read_text()
        for private in ("hunter2", str(self.tmp), "GPU-", "ELF"):
            self.assertNotIn(private, content)

    def test_the_home_is_hidden_by_whatever_path_it_is_reached(self):
        home = self.tmp / "disk/some one"
        (home / "lib").mkdir(parents=True)
        for link in ("homes", "mount"):
            (self.tmp / link).symlink_to("disk")
        for folder in ("disk", "homes", "mount"):
            (home / f"lib/librocm_dispatch_{folder}.so").write_text("not a library")
            paths = [self.tmp / folder / "some one" / end for end in ("lib", "absent")]
            env = {
                "HOME": self.tmp / "homes/some one/",
                "ROCM_DISPATCH_LIB_PATH": ":".join(map(str, paths)),
            }
            self.save(None, env)
            self.assertNotIn("some one", self.path.read_text())
            self.assertIn("~/lib/librocm_dispatch_", self.path.read_text())
            self.assertIn("~/absent", self.path.read_text())

    def test_a_replaced_snapshot_keeps_its_permissions(self):
        self.save()
        self.path.chmod(0o600)
        self.save()
        self.assertEqual(self.path.stat().st_mode & 0o777, 0o600)

    def test_a_broken_machine_is_broken_in_replay(self):
        self.machine("gfx942", hip=6)
        diagnosis = self.save(1, {"STANDIN_HIP_FAIL": "hipModuleLoadData"})
        self.go_elsewhere()
        self.assertEqual(self.replay("doctor", status=1), diagnosis)

    def test_nothing_runs_on_a_snapshot(self):
        self.save()
        result = self.cli("run", GEMM, env={"ROCM_DISPATCH_SYSROOT": self.path}, status=1)
        self.assertIn("snapshot", result.stderr)

    def test_a_snapshot_survives_windows_and_a_bad_one_is_refused(self):
        self.save()
        good = self.path.read_bytes()
        self.path.write_bytes(b"\xef\xbb\xbf" + good.replace(b"\n", b"\r\n"))
        self.replay("doctor")
        for content, words in [
            (good[:200], "not valid JSON"),
            (b"{}", "kind"),
            (b"[" * 100_000, "levels deep"),
            (good.replace(b'"format": 1', b'"format": 2'), "format 2"),
            (good.replace(b'"wsl": false', b'"wsl": 3'), "snapshot.machine.wsl is 3"),
            (good + b" " * (16 << 20), "the limit is"),
        ]:
            self.path.write_bytes(content)
            self.assertIn(words, self.replay("doctor", status=2)["error"]["message"])


if __name__ == "__main__":
    unittest.main()
