"""Serves the stand-in libraries, in archives laid out like the real ones."""

import tempfile
from pathlib import Path

from archives import deb, members_of, tar, wheel
from fetch_case import FetchCase
from framework import harness
from libraries.blas.vendors import Vendors

CASES = Path(__file__).resolve().parents[2] / "data/cases"
ARCH = "gfx942"
AOTRITON = harness.build_dir() / "tests/aotriton/0.11.2"
ROCM_LIB = "opt/rocm-6.2.0/lib"


class PrebuiltCase(FetchCase):
    def scratch(self):
        return harness.Sysroot(tempfile.mkdtemp(dir=self.tmp))

    def list_aotriton(self):
        files = {f"aotriton/{path}": data for path, data in members_of(AOTRITON).items()}
        runtime = {path: data for path, data in files.items() if "aotriton.images" not in path}
        archives = [self.publish("aotriton-rocm6.2-shared.tar.gz", tar(runtime), hip=["6.2"])]
        for family, archs in {ARCH: [ARCH], "gfx11xx": ["gfx1100", "gfx1151"]}.items():
            images = {path: data for path, data in files.items() if f"/amd-{family}/" in path}
            archives.append(self.publish(f"images-amd-{family}.tar.gz", tar(images), archs=archs))
        self.add_release("aotriton", "0.11.2b", archives)

    def list_magma(self):
        root = self.scratch()
        Vendors(root, [ARCH], folder="lib").magma()
        root.write("include/magma_v2.h")
        archive = self.publish(
            "magma-rocm62.tar.bz2", tar(members_of(root.path), "bz2"), hip=["6.2"]
        )
        del archive["sha256"]
        self.add_release("magma", "2.7.2", [archive])

    def list_bitsandbytes(self):
        root = self.scratch()
        Vendors(root, [ARCH], folder="bitsandbytes").bitsandbytes("0.50.2")
        root.write("bitsandbytes/libbitsandbytes_cuda128.so")
        only = ["bitsandbytes/libbitsandbytes_rocm*.so", "bitsandbytes-*.dist-info/*"]
        archive = self.publish("bnb.whl", wheel(members_of(root.path)), hip=["6.2"], only=only)
        self.add_release("bitsandbytes", "0.50.2", [archive])

    def list_rocm(self):
        hip, blas = self.scratch(), self.scratch()
        hip.install_hip("6.2.41133", ROCM_LIB)
        Vendors(blas, [ARCH], folder=ROCM_LIB).rocblas()
        archives = [
            self.publish("hip-runtime-amd_6.2~22.04.deb", deb(members_of(hip.path), "gz")),
            self.publish("rocblas_4.2~22.04.deb", deb(members_of(blas.path), "zst")),
        ]
        self.add_release("rocm", "6.2.0", archives, os="ubuntu_22.04", provides_hip="6.2")

    def assert_served(self, case, provider, folder, env=None, program=None):
        """Runs a call against its expected values, and checks which file was entered."""
        path = CASES / f"{case}.safetensors"
        program = program or harness.build_dir() / "bin/rocm-dispatch"
        result = self.run_program([program, "run", path, "--json"], env=env).json
        self.assertEqual((result["provider"], result["passed"]), (provider, True))
        chosen = self.run_program([program, "explain", path, "--json"], env=env).json["chosen"]
        self.assertTrue(Path(chosen["path"]).is_relative_to(folder), chosen)
