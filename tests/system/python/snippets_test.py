"""The Python in the manual runs as it stands."""

import contextlib
import io
import os
import re
from pathlib import Path

from framework import harness

ROOT = Path(__file__).resolve().parents[3]


class Snippets(harness.TestCase):
    def run_page(self, path):
        """Returns what each snippet has defined."""
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.tmp)
        scopes = []
        for snippet in re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL):
            scopes.append({})
            with contextlib.redirect_stdout(io.StringIO()):
                exec(compile(snippet, path.name, "exec"), scopes[-1])  # noqa: S102
        return scopes

    def test_every_snippet_runs(self):
        pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        scopes = {page.name: self.run_page(page) for page in pages}
        (arrays,), (layers,) = scopes["python.md"], scopes["pytorch.md"]
        self.assertEqual(arrays["out"].shape, arrays["q"].shape)
        self.assertEqual(layers["layer"].bias.grad.tolist(), [8 * 128] * 256)
        self.assertEqual(self.cli_json("run", "case.safetensors")["op"], "attention_forward")
