"""The performance model, on loops whose cost can be worked out by hand."""

import struct
import sys
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3] / "tools"))

from check_estimates import regressions
from gpu_model.assembly import read_kernel
from gpu_model.estimate import Part, estimate
from gpu_model.hardware import GPUS, bank_cycles
from gpu_model.schedule import balance
from gpu_model.wave import ModelError

MI300, MI355 = GPUS["gfx942"], GPUS["gfx950"]
PRODUCT = "v_mfma_f32_16x16x16_f16 v[4:7], v[8:9], v[10:11], v[4:7]"  # 16 cycles.
READ, WAIT = "ds_read_b32 v2, v1", "s_waitcnt lgkmcnt(0)"

# The first argument counts the trips, and a second that is not 0 would take the rare path.
KERNEL = """
kernel:
\ts_load_dwordx2 s[4:5], s[0:1], 0x0
\t{address}
.Lloop:
\ts_cmp_eq_u32 s5, 0
\ts_cbranch_scc1 .Lusual
\tv_exp_f32_e32 v3, v3
.Lusual:
\t{body}
\ts_add_i32 s4, s4, -1
\ts_cmp_gt_i32 s4, 0
\ts_cbranch_scc1 .Lloop
\ts_endpgm
; Occupancy: {occupancy}
"""


def estimated(body, address="v_lshlrev_b32_e32 v1, 2, v0", occupancy=1):
    text = KERNEL.format(body="\n\t".join(body), address=address, occupancy=occupancy)
    part = Part(struct.pack("<2I", 2, 0), struct.pack("<2I", 3, 0), workgroups=1)
    work = 4 * body.count(PRODUCT) * 2 * 16**3
    return estimate(MI300, read_kernel(text, "kernel"), 256, [part], work, streams=False)


class Model(unittest.TestCase):
    def test_only_the_hot_path_counts(self):
        found = estimated([PRODUCT] * 8)
        self.assertEqual(found.counts, {"matrix": 8, "scalar": 5})
        self.assertEqual((found.bound, found.limiter), (1, "matrix"))

    def test_vector_work_hides_behind_products_until_it_fills_its_unit(self):
        addition = "v_add_f32_e32 v3, v3, v3"
        self.assertEqual(estimated([PRODUCT, *[addition] * 3]).bound, 1)
        found = estimated([PRODUCT, *[addition] * 7])
        self.assertEqual((found.bound, found.limiter), (0.5, "vector"))

    def test_bank_conflicts_follow_from_the_lanes_addresses(self):
        self.assertEqual(estimated([READ, PRODUCT]).conflicts, 0)
        found = estimated([READ, PRODUCT], address="v_lshlrev_b32_e32 v1, 4, v0")
        self.assertEqual((found.bound, found.limiter, found.conflicts), (0.5, "lds", 0.75))

    def test_a_packed_move_carries_an_address(self):
        moves = "v_lshlrev_b32_e32 v5, 4, v0\n\tv_pk_mov_b32 v[0:1], v[4:5], v[4:5] op_sel:[0,1]"
        self.assertEqual(estimated([READ, PRODUCT], address=moves).conflicts, 0.75)

    def test_each_gpu_has_its_own_groups_of_lanes(self):
        def operand(shuffle):
            return tuple(i % 16 * 64 + (i // 16 ^ shuffle(i % 16)) * 16 for i in range(64))

        plain = operand(lambda row: (row >> 1 ^ row >> 3) % 4)
        wider = operand(lambda row: (row >> 1 ^ row >> 3) % 4 ^ row >> 2 & 2)
        self.assertEqual(bank_cycles(MI300, plain, 16, True), (8, 8))
        self.assertEqual(bank_cycles(MI355, plain, 16, True), (8, 4))
        self.assertEqual(bank_cycles(MI355, wider, 16, True), (4, 4))

    def test_a_wait_stalls_a_wave_and_other_waves_fill_the_gap(self):
        body = ["global_load_dword v2, v1, s[8:9]", "s_waitcnt vmcnt(0)", *[PRODUCT] * 32]
        self.assertAlmostEqual(estimated(body).simulated, 512 / (512 + 400), delta=0.03)
        self.assertGreater(estimated(body, occupancy=4).simulated, 0.95)
        prefetching = [body[1], body[0], *body[2:]]
        self.assertGreater(estimated(prefetching).simulated, 0.95)

    def test_an_address_that_is_not_modelled_is_an_error(self):
        with self.assertRaisesRegex(ModelError, "ds_read_b32"):
            estimated([READ, WAIT, PRODUCT], address="v_sad_u32 v1, v0, v0, v0")

    def test_balance(self):
        self.assertEqual(balance([1] * 5, units=4, room=1), 5 / 8)
        self.assertEqual(balance([3, 1, 3, 1], units=2, room=2), 4 / 6)
        self.assertEqual(balance([3, 1, 2], units=2, room=1), 1)

    def test_a_fall_or_a_missing_case_is_a_regression(self):
        recorded = {"a": {"bound": 90}}
        self.assertEqual(list(regressions(recorded, {"a": {"bound": 88}})), [])
        (fall,) = regressions(recorded, {"a": {"bound": 87}})
        self.assertEqual(fall, "a: the bound fell from 90% to 87%")
        self.assertEqual(list(regressions(recorded, {})), ["a is only in the record"])


if __name__ == "__main__":
    unittest.main()
