"""ROCM_DISPATCH_TORCH, in new processes that find the entry points of pyproject.toml."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import tomllib

ROOT = Path(__file__).parents[3]
ATTEND = """
import torch
q = torch.randn(1, 1, 4, 8)
torch.nn.functional.scaled_dot_product_attention(q, q, q)
print(sys.modules["rocm_dispatch"].last_provider())
"""


class Autoload(unittest.TestCase):
    def run_program(self, program, setting="1"):
        groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
        site = Path(self.enterContext(tempfile.TemporaryDirectory()))
        metadata = site / "rocm_dispatch-0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: rocm-dispatch\nVersion: 0\n")
        (metadata / "entry_points.txt").write_text(
            "".join(
                f"[{name}]\nrocm_dispatch = {groups[name]['rocm_dispatch']}\n" for name in groups
            )
        )
        path = f"{site}:{os.environ['PYTHONPATH']}"
        return subprocess.run(
            [sys.executable, "-c", f"import sys\n{program}"],
            env=os.environ | {"PYTHONPATH": path, "ROCM_DISPATCH_TORCH": setting},
            capture_output=True,
            text=True,
            check=False,
        )

    def output(self, program, setting="1"):
        result = self.run_program(program, setting)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(result.stderr.count("rocm_dispatch serves"), int(setting))
        self.assertNotIn("ROCM_DISPATCH_TORCH", result.stderr)  # As an unknown variable.
        return result.stdout.split()

    def test_without_it_only_the_entry_point_is_loaded(self):
        program = "import bitsandbytes\nprint(*(m for m in sys.modules if 'rocm_dispatch' in m))"
        self.assertEqual(self.output(program, "0"), ["_rocm_dispatch_autoload"])

    def test_a_wrong_value_is_named(self):
        self.assertIn("is 'yes'; it must be 0 or 1", self.run_program("import torch", "yes").stderr)

    def test_this_package_may_be_what_imports_pytorch(self):
        program = f"import rocm_dispatch.torch{ATTEND}print('transformers' in sys.modules)"
        self.assertEqual(self.output(program), ["builtin-cpu", "False"])

    def test_bitsandbytes_may_be_what_imports_pytorch(self):
        program = """import bitsandbytes, torch
bitsandbytes.functional.quantize_4bit(torch.randn(64))
print(sys.modules["rocm_dispatch"].last_provider())"""
        self.assertEqual(self.output(program), ["builtin-cpu"])

    def test_transformers_learns_the_name(self):
        program = f"""import transformers.modeling_utils
from transformers.models.vit.modeling_vit import ALL_ATTENTION_FUNCTIONS
print("rocm_dispatch" in ALL_ATTENTION_FUNCTIONS){ATTEND}"""
        self.assertEqual(self.output(program), ["True", "builtin-cpu"])

    def test_an_unmodified_qlora_script_trains_through_the_library(self):
        """The process first runs it on the library, and then as stock."""
        folder = self.enterContext(tempfile.TemporaryDirectory())
        program = f"""import torch, runpy, checkpoints, install_test, rocm_dispatch.torch
checkpoints.dense_model("llama").save_pretrained("{folder}")
sys.argv[1:] = "{folder}", "{folder}/run"
with install_test.operations() as names:
    runpy.run_path("qlora.py")
rocm_dispatch.torch.uninstall()
runpy.run_path("qlora.py")
print("operations", *set(names))"""
        words = self.output(program)
        ours, stock = (
            [float(loss) for loss in words[at + 1 : at + 7]]
            for at, word in enumerate(words)
            if word == "losses"
        )
        self.assertLess(ours[-1], ours[0] - 0.1)
        self.assertLess(max(abs(a - b) for a, b in zip(ours, stock)), 2e-3)
        self.assertEqual(
            set(words[words.index("operations") + 1 :]),
            {
                "attention_forward",
                "attention_backward",
                "quantize_4bit",
                "dequantize_4bit",
                "matmul_4bit",
            },
        )
