"""The report reads the compiler's assembly, and the check refuses what it should."""

import sys
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3] / "kernels/gpu"))

from check_report import faults
from report import read_kernels

ASSEMBLY = """
rocd_gemm_f16:
; %bb.0:
.LBB0_1:  ; =>This Loop Header: Depth=1
\tglobal_load_dwordx4 v[0:3], v[4:5], off
\ts_waitcnt {wait}
\ts_barrier
.LBB0_2:  ;   Parent Loop BB0_1 Depth=1
          ; =>  This Inner Loop Header: Depth=2
\tds_read_b128 v[0:3], v4
; %bb.3:  ;   in Loop: Header=BB0_2 Depth=2
\t{product} v0, v1, v2, v0
.LBB0_4:  ; =>This Inner Loop Header: Depth=1
\tds_write_b32 v0, v1
.Lfunc_end0:
; codeLenInByte = 64
; TotalNumSgprs: 20
; NumVgprs: 8
; TotalNumVgprs: 12
; ScratchSize: {scratch}
; LDSByteSize: 512 bytes/workgroup (compile time only)
; Occupancy: 8
"""


def kernels(product="v_mfma_f32_16x16x16_f16", scratch=0, wait="lgkmcnt(0)"):
    return read_kernels(ASSEMBLY.format(product=product, scratch=scratch, wait=wait))


class Report(unittest.TestCase):
    def test_reads_the_resources_and_the_kinds_of_instructions(self):
        counted = {name: value for name, value in kernels()["rocd_gemm_f16"].items() if value}
        resources = {"vgprs": 12, "sgprs": 20, "lds_bytes": 512, "occupancy": 8, "code_bytes": 64}
        self.assertEqual(counted, resources | {"matrix": 1, "wide_load": 1})

    def test_a_tuned_kernel_passes(self):
        self.assertEqual(list(faults("gfx942", kernels())), [])
        self.assertEqual(list(faults("gfx1030", kernels("v_dot2c_f32_f16"))), [])
        self.assertEqual(list(faults("gfx900", kernels("v_mad_mix_f32"))), [])

    def test_a_spill_fails(self):
        found = list(faults("gfx942", kernels(scratch=16)))
        self.assertEqual(found, ["rocd_gemm_f16 spills 16 bytes to scratch"])

    def test_a_kernel_without_the_targets_best_instruction_fails(self):
        for target, words in {"gfx908": "matrix", "gfx1151": "matrix", "gfx906": "dot"}.items():
            (fault,) = faults(target, kernels("v_fmac_f32"))
            self.assertIn(words, fault)

    def test_a_barrier_that_does_not_wait_for_lds_fails(self):
        for wait in ("vmcnt(0)", "lgkmcnt(1)", "lgkmcnt(0)\n\tds_read_b32 v0, v1"):
            (fault,) = faults("gfx942", kernels(wait=wait))
            self.assertIn("without waiting for LDS", fault)

    def test_an_empty_report_fails(self):
        self.assertTrue(list(faults("gfx942", {})))


if __name__ == "__main__":
    unittest.main()
