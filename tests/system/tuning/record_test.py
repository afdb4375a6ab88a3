"""ROCM_DISPATCH_RECORD, and tuning from what it wrote."""

import json
import unittest
from concurrent.futures import ThreadPoolExecutor

from system.scenarios.support import CASES, GEMM, Scenario
from system.tuning.support import ONE_CALL_A_SAMPLE, TimedMachine


class Recording(TimedMachine):
    def setUp(self):
        super().setUp()
        self.record = self.tmp / "problems.jsonl"
        self.env["ROCM_DISPATCH_RECORD"] = str(self.record)

    def records(self):
        return [json.loads(line) for line in self.record.read_text().splitlines()]

    def test_each_class_is_written_once_however_many_processes_meet_it(self):
        cases = [self.gemm(m) for m in (3, 4, 5, 6, 7, 8, 9)]
        with ThreadPoolExecutor(len(cases)) as pool:
            list(pool.map(lambda case: self.cli("run", case), cases))
        self.assertEqual(
            sorted(record["class"] for record in self.records()),
            [f"gemm f32, batch 1, M {m}, N 2, K 2" for m in ("3-4", "5-8", "9-16")],
        )
        self.assertEqual(len(self.tune(self.record)), 3)
        self.assertEqual({self.serves(case) for case in cases}, {"rival"})

    def test_what_tuning_ignores_or_does_itself_is_not_recorded(self):
        self.host("deterministic@gpu:0", "explain@gpu:0")
        self.tune(self.case)
        self.assertFalse(self.record.exists())

    def test_part_of_a_line_is_replaced(self):
        self.cli("run", self.gemm(1))
        self.cli("run", self.case)
        whole = self.record.read_text()
        self.record.write_text(whole[:-20])
        self.cli("run", self.case)
        self.assertEqual(self.record.read_text(), whole)

    def test_a_whole_last_line_without_its_newline_is_kept(self):
        self.cli("run", self.gemm(1))
        first = self.record.read_text()
        self.record.write_text(first.rstrip())
        self.cli("run", self.case)
        self.assertTrue(self.record.read_text().startswith(first))
        self.record.write_text(self.record.read_text().rstrip())
        self.cli("run", self.case)
        self.assertEqual(len(self.records()), 2)

    def test_a_file_that_cannot_take_more_is_left_alone_and_the_call_succeeds(self):
        self.cli("run", self.gemm(1))
        for words, content in [
            ("it is full", self.record.read_text() * 2048),
            ("it holds something else", "my notes"),
        ]:
            self.record.write_text(content)
            self.assertIn(words, self.cli("run", self.case).stderr)
            self.assertEqual(self.record.read_text(), content)
        for words, path in [("Is a directory", self.tmp), ("No such file", self.tmp / "no/such")]:
            self.assertIn(
                words, self.cli("run", self.case, env={"ROCM_DISPATCH_RECORD": path}).stderr
            )

    def test_a_bad_line_is_named_and_the_rest_are_tuned(self):
        self.cli("run", self.case)
        line = self.record.read_text()
        faults = {
            "format '2'": ('"format":1', '"format":2'),
            "'gemv', expected one of": ('"op":"gemm"', '"op":"gemv"'),
            "tensors.a.shape": ("[6,2]", "[6,-2]"),
            "tensors.a has dtype 'f8'": ('"dtype":"f32"', '"dtype":"f8"'),
            "2 sizes, but 1 strides": ("[2,1]", "[2]"),
            "strides overflow": ("[2,1]", f"[{2**62},1]"),
            "a's K is 3": ("[6,2]", "[6,3]"),
            "b is NULL": ('"b":', '"B":'),
            "option 'alpha'": ('"options":{', '"options":{"alpha":"1"'),
            "not valid JSON": ("}}", "}"),
            "recorded on a 'gfx90a'": ("gfx942", "gfx90a"),
        }
        self.record.write_text("".join(line.replace(*f, 1) for f in faults.values()) + line)
        *failed, last = self.tune(self.record, status=2)
        for number, (words, result) in enumerate(zip(faults, failed), 1):
            self.assertEqual(result["source"], f"{self.record}:{number}")
            self.assertIn(words, result["error"]["message"])
        self.assertEqual(last["tuning"], self.stored()[0])

    def test_an_edited_file_is_still_a_record_and_no_case(self):
        self.cli("run", self.case)
        spaced = json.dumps(json.loads(self.record.read_text()), sort_keys=True)
        self.record.write_bytes(f"\ufeff{spaced}\r\n\r\n".encode())
        (result,) = self.tune(self.record)
        self.assertEqual(result["tuning"], self.stored()[0])
        self.assertIn("only tune takes", self.cli("run", self.record, status=2).stderr)


class Replaying(Scenario):
    def test_every_kind_of_call_is_tuned_in_the_class_that_it_was_recorded_in(self):
        record = self.tmp / "record"
        cases = sorted(CASES.glob("*.safetensors"))
        for case in cases:
            self.cli("run", case, env={"ROCM_DISPATCH_RECORD": record})
        recorded = [json.loads(line) for line in record.read_text().splitlines()]
        self.assertEqual(len({problem["op"] for problem in recorded}), 8)
        tunings = [
            r["tuning"] for r in self.cli_json("tune", record, *ONE_CALL_A_SAMPLE)["results"]
        ]
        self.assertEqual([t["class"] for t in tunings], [problem["class"] for problem in recorded])
        self.assertEqual([c for t in tunings for c in t["contenders"] if c["reason"]], [])
        for case in cases:
            self.assertTrue(self.cli_json("explain", case)["chosen"]["tuned"], case)

    def test_it_uses_the_recorded_number_of_threads(self):
        record = self.tmp / "record"
        self.cli("run", GEMM, env={"ROCM_DISPATCH_RECORD": record, "OMP_NUM_THREADS": 3})
        results = self.cli_json("tune", record, *ONE_CALL_A_SAMPLE, env={"OMP_NUM_THREADS": 4})
        self.assertIn("3 threads", results["results"][0]["tuning"]["class"])


if __name__ == "__main__":
    unittest.main()
