"""From a download to a dispatched call into what was downloaded."""

import shutil
import subprocess
import unittest

from archives import Link, members_of
from fetch_case import obey_file_modes, sha256
from framework.harness import build_dir
from libraries.blas.vendors import Vendors
from prebuilts import AOTRITON, ARCH, CASES, ROCM_LIB, PrebuiltCase

ATTENTION = "attention_forward_f16"
DEQUANTIZE = "dequantize_4bit_nf4_bf16"
GEMM = "gemm_f32"


class Libraries(PrebuiltCase):
    def setUp(self):
        super().setUp()
        self.root = self.machine(ARCH, hip="6.2.41133")

    def downloaded(self):
        return [name for name, _ in self.server.requests]

    def test_aotriton(self):
        self.list_aotriton()
        self.assertNotIn("warning", self.fetch_listed("aotriton").stderr)
        files = ["aotriton-rocm6.2-shared.tar.gz", "images-amd-gfx942.tar.gz"]
        self.assertEqual(self.downloaded(), files)
        link = self.unpacked()["aotriton/lib/libaotriton_v2.so"]
        self.assertEqual(link, Link("libaotriton_v2.so.0.11.2"))
        before = members_of(self.store)
        self.assert_served(ATTENTION, "aotriton", self.store)
        self.assertEqual(members_of(self.store), before)

    def test_a_read_only_home_serves_calls(self):
        self.list_aotriton()
        self.fetch_listed("aotriton")
        self.make_read_only()
        before = members_of(self.home)
        run = [build_dir() / "bin/rocm-dispatch", "run", CASES / f"{ATTENTION}.safetensors"]
        output = subprocess.check_output(run, env=self.env, preexec_fn=obey_file_modes, text=True)
        self.assertIn("served by aotriton", output)
        self.assertEqual(members_of(self.home), before)

    def test_a_home_can_link_to_a_shared_store(self):
        self.list_aotriton()
        self.fetch_listed("aotriton", "--home", "shared")
        self.home.mkdir()
        self.store.symlink_to(self.tmp / "shared/store")
        self.assertIn("present", self.fetch_listed("aotriton").stdout)
        self.assert_served(ATTENTION, "aotriton", self.store)

    def test_an_entry_for_more_gpus_serves_fewer(self):
        self.list_aotriton()
        self.fetch_listed("aotriton", "--arch", f"gfx1100,{ARCH}")
        self.assertIn("present", self.fetch_listed("aotriton").stdout)
        self.assertEqual(len(self.downloaded()), 3)

    def test_nodes_with_different_gpus_share_a_store(self):
        self.list_aotriton()
        self.fetch_listed("aotriton", "--arch", "gfx1100")
        self.assertIn("the store also holds", self.fetch_listed("aotriton").stderr)
        self.assert_served(ATTENTION, "aotriton", self.store)

    def test_a_preinstalled_aotriton_is_used_only_if_it_can_serve(self):
        self.list_aotriton()
        prefix = shutil.copytree(AOTRITON, self.tmp / "mine", symlinks=True)
        self.env["AOTRITON_INSTALLED_PREFIX"] = str(prefix)
        self.assertIn(f"preinstalled  {prefix}/lib/", self.fetch_listed("aotriton").stdout)
        locking = self.fetch_listed("aotriton", "--write-lock", "app.lock")
        self.assertIn("app.lock cannot record the preinstalled aotriton", locking.stderr)
        self.assertEqual(self.downloaded(), [])
        for options in (["--ignore-preinstalled"], ["--hip-version", "6.2"]):
            self.assertIn(
                "would install", self.fetch_listed("aotriton", "--dry-run", *options).stdout
            )
        shutil.rmtree(prefix / "lib/aotriton.images/amd-gfx942")
        self.assertIn("no kernels for gfx942", self.fetch_listed("aotriton").stderr)
        self.assert_served(ATTENTION, "aotriton", self.store)

    def test_magma_names_what_it_lacks_and_serves_once_that_is_there(self):
        self.list_magma()
        digest = sha256(self.server.files["magma-rocm62.tar.bz2"])
        result = self.fetch_listed("magma", "--sha256", digest.upper())
        self.assertIn("cannot serve gfx942 yet: libmagma.so needs libhipblas.so.2", result.stderr)
        Vendors(self.root, [ARCH]).rocblas()
        self.assert_served(GEMM, "magma", self.store)

    def test_a_preinstalled_magma(self):
        self.list_magma()
        Vendors(self.root, [ARCH]).rocblas()
        library = Vendors(self.root, [ARCH], folder="home/magma/lib").magma()
        result = self.fetch_listed("magma", env={"MAGMA_HOME": library.parents[1]})
        self.assertEqual((result.stdout, self.downloaded()), (f"preinstalled  {library}\n", []))

    def test_bitsandbytes(self):
        self.list_bitsandbytes()
        Vendors(self.root, [ARCH]).rocblas()
        self.assertNotIn("warning", self.fetch_listed("bitsandbytes").stderr)
        self.assertEqual([path for path in self.unpacked() if "cuda" in path], [])
        self.assert_served(DEQUANTIZE, "bitsandbytes", self.store)

    def test_the_fetched_rocm_serves_when_hermetic_and_the_installed_one_otherwise(self):
        self.list_rocm()
        self.list_magma()
        Vendors(self.root, [ARCH]).rocblas()
        self.fetch_listed("rocm", "--rocm-version", "6.2.0", "--os", "ubuntu_22.04")
        (rocm,) = self.entries()
        hermetic = {"ROCM_DISPATCH_HERMETIC": 1}
        for env, folder in [(hermetic, rocm / ROCM_LIB), ({}, self.root / "opt/rocm/lib")]:
            runtime = self.cli_json("info", env=env)["runtime"]["path"]
            self.assertTrue(runtime.startswith(f"{folder}/libamdhip64.so"), runtime)
            self.assert_served(GEMM, "rocblas", folder, env)

        self.fetch_listed("magma", "--trust-first-download", env=hermetic)
        trace = self.tmp / "linker"
        self.assert_served(
            GEMM, "magma", self.store, hermetic | {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": trace}
        )
        loaded = "".join(file.read_text() for file in self.tmp.glob("linker.*"))
        self.assertIn(f"calling init: {rocm / ROCM_LIB}/libhipblas.so.2", loaded)
        for stranger in (str(self.root), "libcurl", "libarchive"):
            self.assertNotIn(stranger, loaded)

    def test_the_fetched_rocm_serves_where_none_is_installed(self):
        self.machine(ARCH)
        self.list_rocm()
        self.list_aotriton()
        self.fetch_listed("aotriton", "rocm", "--os", "ubuntu_22.04")
        self.assert_served(ATTENTION, "aotriton", self.store)

    def test_the_loader_passes_over_an_entry_that_is_not_committed(self):
        self.list_aotriton()
        self.fetch_listed("aotriton")
        (entry,) = self.entries()
        for excluded, is_seen in [("other\n", True), (f"other\n{entry.name}\n", False)]:
            (self.store / ".excluded").write_text(excluded)
            self.assertEqual("libaotriton" in self.cli("info", "--json").stdout, is_seen)

    def test_the_loader_passes_over_a_newer_store(self):
        self.list_aotriton()
        self.fetch_listed("aotriton")
        (self.store / ".format").write_text("2\n")
        report = self.cli("info", "--json").stdout
        self.assertIn("store_too_new", report)
        self.assertNotIn("libaotriton", report)


if __name__ == "__main__":
    unittest.main()
