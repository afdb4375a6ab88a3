"""Which code object builtin-gpu takes, and what it says when none fits. Needs gfx942's."""

import shutil
import struct
import unittest
from pathlib import Path

from framework import harness

CASE = Path(__file__).parents[2] / "data/cases/gemm_f32.safetensors"
BUILT = harness.build_dir() / "lib/rocm_dispatch/rocm_dispatch_gpu_gfx942.hsaco"
FAMILY_AND_WAVE = struct.pack("<ii", 2, 64)


class Discovery(harness.TestCase):
    def candidates(self, **env):
        report = self.cli_json("explain", CASE, "--device", "gpu:0", env=env, status=None)
        return [one for one in report["candidates"] if one["provider"] == "builtin-gpu"]

    def run_case(self, status=0, **env):
        flags = ["--device", "gpu:0", "--provider", "builtin-gpu"]
        return self.cli("run", CASE, *flags, env=env, status=status)

    def test_only_the_file_for_this_gpu_is_listed(self):
        self.machine("gfx942", hip=6)
        (candidate,) = self.candidates()
        self.assertTrue(candidate["accepted"])
        self.assertEqual(Path(candidate["path"]).resolve(), BUILT.resolve())

    def test_a_gpu_without_kernels_is_told_what_exists_and_not_to_rebuild(self):
        self.machine("gfx904", hip=6)
        (candidate,) = self.candidates()
        reason = candidate["reason"]
        self.assertEqual(reason["code"], "no_kernels_for_arch")
        self.assertRegex(reason["message"], "rocm_dispatch_gpu_gfx904.hsaco.*gfx942")
        self.assertIn("This release has no kernels for gfx904", reason["fix"])
        self.assertIn("rocm_dispatch_gpu_gfx904.hsaco", self.cli("info").stdout)

    def test_contents_count_and_not_the_name(self):
        self.machine("gfx942", hip=6)
        renamed = shutil.copy(BUILT, self.tmp / "kernels.bin")
        first = self.candidates(ROCM_DISPATCH_LIB_PATH=renamed)[0]
        self.assertEqual((first["path"], first["accepted"]), (str(renamed), True))

        self.machine("gfx904", hip=6)
        mislabelled = shutil.copy(BUILT, self.tmp / "rocm_dispatch_gpu_gfx904.hsaco")
        (candidate,) = self.candidates(ROCM_DISPATCH_LIB_PATH=mislabelled)
        self.assertIn("it has gfx942", candidate["reason"]["message"])

    def test_a_stale_or_damaged_file_is_refused_and_the_next_one_serves(self):
        self.machine("gfx942", hip=6)
        image = BUILT.read_bytes()
        family = image.index(FAMILY_AND_WAVE, image.index(b"amdhsa.version"))
        stale = image[: family - 4] + struct.pack("<I", 999) + image[family:]
        file = self.tmp / BUILT.name
        rebuild = "interface version 999.*gfx942 in ROCM_DISPATCH_GPU_TARGETS"
        for contents, words in ((stale, rebuild), (image[:5000], "truncated")):
            file.write_bytes(contents)
            (refused,) = [
                one for one in self.candidates(ROCM_DISPATCH_LIB_PATH=file) if not one["accepted"]
            ]
            self.assertRegex("{message} {fix}".format(**refused["reason"]), words)
            self.run_case(ROCM_DISPATCH_LIB_PATH=file)

    def test_a_runtime_that_refuses_the_file_is_quoted(self):
        self.machine("gfx942", hip=6)
        for fault in ("hipModuleLoadData=209", "hipModuleGetFunction:3=500"):
            error = self.run_case(status=1, STANDIN_HIP_FAIL=fault).stderr
            self.assertRegex(error, f"HIP refuses .*{BUILT.name}.*hipError")


if __name__ == "__main__":
    unittest.main()
