"""What the built-in catalogue gives each machine. Nothing is downloaded from its addresses."""

import json
import unittest
from pathlib import Path

from fetch_case import FetchCase

CATALOGUE = Path(__file__).resolve().parents[3] / "src/provision/catalogue.json"
DRY_RUN = ["--dry-run", "--cpu", "x86_64"]


class Choice(FetchCase):
    def plan(self, *arguments):
        """Returns the file names, and the warnings."""
        report = self.fetch(*arguments, *DRY_RUN, "--json").json
        self.assertFalse(self.home.exists())
        archives = [archive for package in report["packages"] for archive in package["archives"]]
        return [archive["url"].rpartition("/")[2] for archive in archives], report["warnings"]

    def test_this_machine_gets_its_hip_and_only_its_gpu_families(self):
        self.machine("gfx1100", "gfx942", "gfx1101", hip="7.14.0")
        files = [
            "aotriton-0.14.2b-manylinux_2_28_x86_64-rocm7.14-shared.tar.gz",
            "aotriton-0.14.2b-images-amd-gfx942.tar.gz",
            "aotriton-0.14.2b-images-amd-gfx110x.tar.gz",
            "bitsandbytes-0.50.2-py3-none-manylinux_2_24_x86_64.whl",
        ]
        self.assertEqual(self.plan(), (files, []))

    def test_a_dry_run_prints_urls_and_hashes(self):
        result = self.fetch(
            "aotriton", "--hip-version", "7.0.2", "--arch", "gfx90a:xnack-", *DRY_RUN
        )
        self.assertIn(
            "7cc293803aa73bd223554d51a77fab50fd37b0bdb9d5e874f7e2997f4390b9c5  https://github.com/"
            "ROCm/aotriton/releases/download/0.14.2b/aotriton-0.14.2b-images-amd-gfx90a.tar.gz\n",
            result.stdout,
        )
        self.assertEqual(self.server.proxied, [])

    def test_the_newest_build_that_is_not_newer_than_hip(self):
        for hip, release, built in [
            ("6.1", "0.7b", "6.1"),
            ("6.2", "0.11b", "6.2"),
            ("6.9", "0.14.2b", "6.4"),
            ("7.9", "0.14.2b", "7.2"),
            ("7.99", "0.14.2b", "7.16"),
        ]:
            with self.subTest(hip):
                files, warnings = self.plan("aotriton", "--hip-version", hip, "--arch", "gfx942")
                self.assertRegex(files[0], f"^aotriton-{release}-.*-rocm{built}-shared")
                warning = (
                    f"no build of aotriton is known for HIP {hip}; taking that for HIP {built}"
                )
                self.assertEqual(warnings, [] if hip == built else [warning])

    def test_a_release_can_be_named(self):
        files, _ = self.plan("aotriton=0.11b", "--hip-version", "7.0", "--arch", "gfx1150;gfx1151")
        self.assertEqual(files[1:], ["aotriton-0.11b-images-amd-gfx11xx.tar.gz"])

    def test_images_that_would_be_declined_are_not_fetched(self):
        arguments = ("aotriton=0.11b", "--hip-version", "7.0", "--arch", "gfx1100,gfx942")
        files, (warning,) = self.plan(*arguments)
        self.assertEqual(files[1:], ["aotriton-0.11b-images-amd-gfx942.tar.gz"])
        self.assertIn("gfx1100", warning)

    def test_a_gpu_without_kernels_is_a_warning_if_anything_else_is_served(self):
        self.machine("gfx1030", hip="6.4.0")
        for arguments, count in [([], 1), (["aotriton", "--arch", "gfx1030,gfx942"], 2)]:
            files, (warning,) = self.plan(*arguments)
            self.assertEqual(len(files), count)
            self.assertIn("no kernels for gfx1030", warning)

    def test_each_rocm_has_the_runtime_libraries_for_its_system(self):
        needed = "comgr hip-runtime-amd hsa-rocr rocprofiler-register rocblas hipblas hipblaslt"
        needed += " hipsparse rocsparse rocsolver libdrm2 libdrm-amdgpu1 libnuma1"
        systems = {"6.2.0": ["20.04", "22.04", "24.04"], "6.4.1": ["22.04", "24.04"]}
        for version, system in [(v, system) for v in systems for system in systems[v]]:
            with self.subTest(version=version, system=system):
                files, _ = self.plan("rocm", "--rocm-version", version, "--os", f"ubuntu_{system}")
                names = {file.partition("_")[0].removesuffix(version) for file in files}
                self.assertLessEqual(set(needed.split()), names)
                for file in files:
                    self.assertTrue(file.startswith("lib") or f"~{system}_amd64" in file, file)

    def test_rocm_follows_the_system_and_decides_the_hip_of_the_others(self):
        root = self.machine("gfx942", hip=7)
        root.write("etc/os-release", 'ID_LIKE=debian\nVERSION_ID="20.04"\nID=ubuntu\n')
        files, _ = self.plan("aotriton", "rocm=6.2.0")
        self.assertIn("60200-66~20.04", files[0])
        self.assertIn("rocm6.2-shared", files[-2])
        for spelling in ("22.04", "Ubuntu 22.04", "ubuntu22.04"):
            self.assertIn("60401-83~22.04", self.plan("rocm=6.4.1", "--os", spelling)[0][0])

    def test_todays_rocm_is_for_any_system_and_comes_whole_or_by_family(self):
        self.assertEqual(self.plan("rocm"), (["therock-dist-linux-multiarch-10.2.0.tar.gz"], []))
        files, _ = self.plan("rocm", "aotriton", "--hip-version", "7.14", "--arch", "gfx950")
        self.assertEqual(files[0], "therock-dist-linux-gfx950-dcgpu-7.14.0.tar.gz")
        self.assertIn("rocm7.14-shared", files[1])

    def test_a_rocm_that_is_older_than_the_gpu(self):
        old = ["rocm=6.4.1", "--os", "24.04", "--arch"]
        self.assert_fails([*old, "gfx950", *DRY_RUN], "no kernels for gfx950; a later release has")
        (warning,) = self.plan(*old, "gfx942,gfx950")[1]
        self.assertIn("no kernels for gfx950", warning)

    def test_a_stated_hip_version_chooses_the_rocm(self):
        for hip, build in [("6.2", "60200"), ("6.4.43483", "60401")]:
            files, _ = self.plan("rocm", "--os", "22.04", "--hip-version", hip)
            self.assertIn(build, files[0])

    def test_the_list_can_be_narrowed_to_a_release(self):
        (release,) = self.fetch("--list", "aotriton=0.13b", "--json").json["available"]
        self.assertEqual(release["version"], "0.13b")

    def test_magma_is_unpinned_and_names_what_it_needs(self):
        magma = ["magma", "--hip-version", "6.4", "--cpu", "x86_64", "--mirror", self.server.url]
        self.assertRegex(self.fetch(*magma, "--dry-run").stdout, "unpinned +http.*magma-rocm64-")
        self.assert_fails(magma, "MKL", "hipBLAS", "hipSPARSE", "--sha256", status=2)
        self.assertEqual(self.server.requests, [])

    def test_the_built_in_pin_is_enforced(self):
        wheel = ["bitsandbytes", "--hip-version", "7.0"]
        self.server.files[self.plan(*wheel)[0][0]] = b"another file"
        mirrored = [*wheel, "--cpu", "x86_64", "--mirror", self.server.url]
        self.assert_fails(mirrored, "wrong checksum", "55348a9a4a21bfd9")

    def test_what_no_build_serves(self):
        for words, phrase in {
            "aotriton": "no HIP runtime was found; pass --hip-version",
            "aotriton --hip-version 7.0": "--arch can be gfx90a",
            "aotriton --hip-version 8.0 --arch gfx942": "HIP 8.0; there are builds for HIP 6.1",
            "aotriton --hip-version 7.0 --arch gfx1030": "no kernels for gfx1030",
            "bitsandbytes --hip-version 6.0": "known for HIP 6.0",
            "rocm --rocm-version 6.4.1 --os ubuntu_20.04": "--os can be ubuntu_24.04, ubuntu_22.04",
            "rocm --rocm-version 6.3.0": "can be 10.2.0, 7.14.0, 6.4.1, 6.2.0",
            "rocm=6.4.1 --os 22.04 --hip-version 7.0": "is 7.0, but rocm 6.4.1 provides HIP 6.4",
            "rocm=6.4.1": "known for this system",
        }.items():
            with self.subTest(words):
                self.assert_fails([*words.split(), *DRY_RUN], phrase)
        self.assert_fails(["rocm", "--cpu", "aarch64", "--dry-run"], "--cpu can be x86_64")

    def test_bad_usage(self):
        for words, phrase in {
            "aotritn": "it has aotriton, magma, bitsandbytes, rocm",
            "--hip-version 7": "like 6.4",
            "--arch mi300": "like gfx942",
            "rocm=6.2.0 --rocm-version 6.4.1": "as 6.2.0 and as 6.4.1",
            "bitsandbytes --hip-version 7.0 --cpu x86_64 --sha256 00": "1 given, 0 needed",
            "--url a.tgz": "one component",
            "a --url a.rpm": "ends with none of",
            "--locked a.lock rocm": "excludes",
            "--retries -1": "--retries",
            "--max-size lots": "--max-size",
            "--nonsense": "fetch --help",
        }.items():
            with self.subTest(words):
                self.assert_fails([*words.split(), "--dry-run"], phrase, status=2)

    def test_the_command_is_listed_and_has_its_own_help(self):
        self.assertIn("fetch", self.cli("--help").stdout)
        self.assertIn("--hip-version", self.fetch("--help").stdout)

    def test_the_version_flag_does_not_pass_for_a_release(self):
        version = self.cli("--version").stdout.split()[1]
        self.assertEqual(self.fetch("--version").stdout, f"rocm-dispatch-fetch {version}\n")
        self.assert_fails(["aotriton", "--version", "0.7b"], "NAME=VERSION", status=2)

    def test_listing_tells_a_mistyped_name_from_an_absent_one(self):
        self.assert_fails(["--list", "aotrition"], '"aotrition"', status=2)
        report = self.fetch("--list", "aotriton", "--json").json
        self.assertEqual((report["schema"], report["packages"]), (1, []))
        self.assertIn("no aotriton in", self.fetch("--list", "aotriton").stdout)

    def test_every_release_is_listed_with_its_source_and_distinct_pins(self):
        listed = self.cli("--json", "fetch", "--list").json["available"]
        releases = json.loads(CATALOGUE.read_text())["releases"]
        self.assertEqual([r["source"] for r in listed], [r["source"] for r in releases])
        pins = set()
        for release in releases:
            self.assertTrue(release["base"].startswith("https://") and release["source"])
            for archive in release["archives"]:
                self.assertEqual("sha256" in archive, release["name"] != "magma")
                if "sha256" in archive:
                    pins.add((archive["url"].rpartition("/")[2], archive["sha256"]))
        # A mirror is one flat folder, so a file name must mean one file.
        self.assertEqual(len(pins), len({name for name, _ in pins}))
        self.assertEqual(len(pins), len({digest for _, digest in pins}))


if __name__ == "__main__":
    unittest.main()
