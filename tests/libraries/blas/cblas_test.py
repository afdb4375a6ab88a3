"""Finding a CPU BLAS, and staying clear of the ways in which one exits."""

import unittest

from libraries.blas.cases import VendorTest
from libraries.blas.vendors import template

CASE = "gemm_f64_trans_a_alpha_beta"
MKL_PARTS = ("core", "intel_lp64", "intel_thread", "def")


class Cblas(VendorTest):
    def setUp(self):
        super().setUp()
        self.root = self.machine()

    def install(self, name):
        return self.root.install(template(name), "usr/lib")

    def install_mkl(self):
        self.install("mkl")
        names = [f"libmkl_{part}.so.2" for part in MKL_PARTS] + ["libiomp5.so"]
        return [self.root.write(f"usr/lib/{name}") for name in names]

    def test_it_serves_only_when_asked_for(self):
        self.install("blis32")
        self.assert_served("builtin-cpu", CASE, device="cpu")
        self.assert_served("cblas", CASE, "--provider", "cblas", device="cpu")

    def test_it_is_timed_only_on_as_many_threads_as_the_others(self):
        def reason(**env):
            (result,) = self.ask("tune", CASE, "cpu", ["--seconds=1e-9"], env=env).json["results"]
            return result["tuning"]["contenders"][-1]["reason"]

        self.install("blis32")
        self.assertIsNone(reason(ROCM_DISPATCH_NUM_THREADS="1"))
        self.assertIsNone(reason(ROCM_DISPATCH_NUM_THREADS="2", BLIS_NUM_THREADS="2"))
        out = reason(ROCM_DISPATCH_NUM_THREADS="1", BLIS_NUM_THREADS="2")
        self.assertEqual(out["code"], "tuning_threads")
        self.assertIn("BLIS_NUM_THREADS=1", out["fix"])

    def test_families_are_ordered_and_their_widths_shown(self):
        self.install("blis64")
        self.install("openblas_wheel")
        self.install_mkl()
        notes = [verdict["notes"][0]["message"] for verdict in self.verdicts("cblas", CASE, "cpu")]
        self.assertEqual(
            [note.partition(",")[0] for note in notes],
            [
                "cblas_sgemm_64 takes 64-bit sizes",
                "scipy_cblas_sgemm64_ takes 64-bit sizes",
                "cblas_sgemm takes 32-bit or 64-bit sizes",
            ],
        )

    def test_every_part_of_mkl_must_be_there(self):
        parts = self.install_mkl()
        self.assert_served("cblas", CASE, "--provider", "cblas", device="cpu")
        for part in parts:
            part.unlink()
            self.assert_declined("cblas", CASE, "missing_dependency", part.name, device="cpu")
            part.touch()

    def test_mkl_variables_choose_the_parts(self):
        self.install_mkl()
        for variable, value, part in (
            ("MKL_THREADING_LAYER", "GNU", "gnu_thread"),
            ("MKL_THREADING_LAYER", "sequential", "sequential"),
            ("MKL_INTERFACE_LAYER", "GNU,ILP64", "gf_ilp64"),
        ):
            env = {variable: value}
            self.assert_declined("cblas", CASE, "missing_dependency", part, device="cpu", env=env)

    def test_the_hosts_blas_must_not_take_over_inner_calls(self):
        library = self.install("blis32")
        other = template("blis64")
        # A sanitizer's runtime would otherwise insist on being loaded first.
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        env = {"LD_PRELOAD": other}
        hosts, found = self.verdicts("cblas", CASE, "cpu", env)
        self.assertEqual((hosts["origin"], hosts["accepted"]), ("already loaded", True))
        self.assertEqual(found["reason"]["code"], "symbol_clash")
        self.assertIn(other.name, found["reason"]["message"])
        env = {"LD_PRELOAD": library}
        self.assert_served("cblas", CASE, "--provider", "cblas", device="cpu", env=env)

    def test_a_library_with_the_name_alone(self):
        self.root.install(template("magma_cuda"), "usr/lib", "libopenblas.so.0")
        self.assert_declined("cblas", CASE, "missing_symbol", "cblas_sgemm", device="cpu")


if __name__ == "__main__":
    unittest.main()
