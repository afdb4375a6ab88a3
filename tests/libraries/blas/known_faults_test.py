"""Each fault of hipBLASLt is kept away on the GPUs and releases that have it, and on no others."""

import json
import unittest

from framework import harness
from libraries.blas.cases import GemmTest
from libraries.blas.vendors import Vendors, give_release

VOCABULARY = 262208
ON_ROCBLAS = ("magma", "rocblas")
HANDS_OVER = 1 << 2  # Of a snapshot's trait.


class Faults(GemmTest):
    def assert_declined_on(self, case, words, faulty, sound):
        """Both are lists of (arch, HIP version). The files are named as in a wheel."""
        for arch, hip in (*faulty, *sound):
            with self.subTest(arch=arch, hip=hip):
                self.vendors(arch, hip=f"{hip}.0").hipblaslt()
                if (arch, hip) in faulty:
                    self.assert_declined("hipblaslt", case, "known_fault", *words)
                else:
                    self.assert_accepted("hipblaslt", case)

    def test_a_long_dimension(self):
        self.assert_declined_on(
            self.product("F16", 1, VOCABULARY),
            ["262144", "ROCm 10.2"],
            faulty=[("gfx942", "6.4"), ("gfx942", "7.16")],
            sound=[("gfx942", "7.17"), ("gfx950", "7.2"), ("gfx90a", "6.4"), ("gfx1100", "7.2")],
        )
        self.assert_declined_on(self.product("F16", 1, 262144), [], [], [("gfx942", "7.2")])

    def test_rdna_4(self):
        self.assert_declined_on(
            self.product("BF16", 64, 8),
            ["stale registers", "ROCm 10.3"],
            faulty=[("gfx1201", "7.2"), ("gfx1200", "7.16"), ("gfx1201", "7.17")],
            sound=[("gfx1201", "7.18"), ("gfx1151", "7.2")],
        )

    def test_the_last_term_of_an_odd_sum(self):
        where = [("gfx950", "7.16")]
        case = self.product("F16", 64, 65537, 3)
        self.assert_declined_on(case, ["odd k"], where, [("gfx950", "7.17")])
        self.assert_declined_on(self.product("F16", 64, 65537, 4), [], [], where)

    def test_alpha_in_bf16(self):
        where = [("gfx942", "7.2"), ("gfx950", "7.16")]
        case = self.product("BF16", 4, 4, alpha=2)
        self.assert_declined_on(case, ["alpha"], where, [("gfx942", "7.17"), ("gfx90a", "7.2")])
        self.assert_declined_on(self.product("F16", 4, 4, alpha=2), [], [], where)

    def test_beta_applied_twice(self):
        where = [("gfx942", "7.13"), ("gfx950", "7.15")]
        case = self.product("BF16", 4, 4, c=[4, 4], beta=0.5)
        self.assert_declined_on(case, ["twice"], where, [("gfx942", "7.12"), ("gfx950", "7.16")])
        bias = self.product("BF16", 4, 4, c=[4], beta=1)
        self.assert_declined_on(bias, [], [], [("gfx942", "7.13")])

    @unittest.skipUnless(harness.has_kernels("gfx950"), "gfx950's kernels were not built")
    def test_an_epilogue_that_loses_the_bias_is_not_used(self):
        env = {"STANDIN_HIPBLASLT_FAULT": "no_epilogue"}
        for hip, server in (("7.16.0", "hipblaslt"), ("7.17.0", "builtin-gpu")):
            self.vendors("gfx950", hip=hip).hipblaslt()
            self.assert_served(server, self.product("F16", 4, 4, c=[4], beta=1), env=env)


class Releases(GemmTest):
    """A wheel's file tells only its major. The HIP runtime that came with it tells the rest."""

    def test_the_wheels_of_one_install_date_each_other(self):
        root = self.machine("gfx942")
        site = "env/lib/python3.12/site-packages"
        root.install_hip(7, f"{site}/_rocm_sdk_core/lib", "libamdhip64.so.7")
        root.write(
            f"{site}/_rocm_sdk_core/share/hip/version",
            "HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=17\n",
        )
        vendors = Vendors(root, ["gfx942"], 7, f"{site}/_rocm_sdk_libraries/lib")
        vendors.rocblas(calls_hipblaslt=True)
        vendors.hipblaslt()
        self.env["VIRTUAL_ENV"] = str(root / "env")
        for provider, version in (("hipblaslt", "1.5.0"), ("rocblas", "5.8.0")):
            (verdict,) = self.verdicts(provider, self.product("F16", 1, VOCABULARY))
            self.assertEqual((verdict["accepted"], verdict["version"]), (True, version))

    def test_a_hip_from_elsewhere_vouches_for_nothing(self):
        root = self.machine("gfx942", hip="7.17.0")
        library = Vendors(root, ["gfx942"], 7, "elsewhere").hipblaslt()
        self.env["ROCM_DISPATCH_LIB_PATH"] = str(library.parent)
        case = self.product("F16", 1, VOCABULARY)
        self.assert_declined("hipblaslt", case, "known_fault")
        give_release(library, ".6")
        self.assert_accepted("hipblaslt", case)


class HandOver(GemmTest):
    """A rocBLAS that gives its products to hipBLASLt has that library's faults."""

    def install(self, arch, hip):
        vendors = self.vendors(arch, hip=hip)
        vendors.rocblas(calls_hipblaslt=True)
        vendors.magma()
        vendors.hipblaslt()

    def test_the_release_the_arch_and_the_variable_decide(self):
        for arch, hip, variable, hands_over in (
            ("gfx942", "6.4.0", None, False),
            ("gfx1201", "6.3.0", None, True),
            ("gfx950", "7.0.0", None, True),
            ("gfx950", "7.0.0", "0", False),
            ("gfx950", "7.0.0", "", False),
            ("gfx942", "7.2.0", None, False),
            ("gfx942", "7.2.0", "1", True),
            ("gfx942", "7.15.0", None, False),
            ("gfx942", "7.16.0", None, True),
            ("gfx90a", "7.18.0", None, False),
            ("gfx90a", "7.19.0", None, True),
        ):
            with self.subTest(arch=arch, hip=hip, variable=variable):
                self.install(arch, hip)
                env = {} if variable is None else {"ROCBLAS_USE_HIPBLASLT": variable}
                snapshot = self.tmp / "snapshot.json"
                self.cli("doctor", "--snapshot", snapshot, env=env, status=None)
                libraries = json.loads(snapshot.read_text())["libraries"]
                traits = [each["trait"] for each in libraries if each["provider"] in ON_ROCBLAS]
                self.assertEqual([bool(trait & HANDS_OVER) for trait in traits], [hands_over] * 2)

    def test_a_build_without_hipblaslt_keeps_its_products(self):
        self.vendors("gfx1201").rocblas()
        self.assert_accepted("rocblas", self.product("F32", 4, 4), env={"ROCBLAS_USE_HIPBLASLT": 1})

    def test_the_faults_come_and_go_with_hipblaslt(self):
        case = self.product("F32", 4, 4)
        self.install("gfx1201", "7.17.0")
        for provider in ON_ROCBLAS:
            self.assert_declined(provider, case, "known_fault", "ROCBLAS_USE_HIPBLASLT=0")
        self.assert_served("magma", case, env={"ROCBLAS_USE_HIPBLASLT": 0})
        self.install("gfx1201", "7.18.0")
        self.assert_served("magma", case)

    def test_a_snapshot_keeps_the_faults(self):
        self.install("gfx1201", "7.2.0")
        snapshot = self.tmp / "snapshot.json"
        self.cli("doctor", "--snapshot", snapshot, status=None)
        for dtype in ("F16", "F32"):
            order = self.order(self.product(dtype, 4, 4), "--replay", snapshot)
            self.assertEqual(order, ["builtin-gpu"] if harness.has_kernels("gfx1201") else [])


if __name__ == "__main__":
    unittest.main()
