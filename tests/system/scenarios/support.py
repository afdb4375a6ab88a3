"""What the scenario tests share: the scripted host program, plug-ins and case files."""

import json
import shutil
from pathlib import Path

from framework import harness

CASES = Path(__file__).resolve().parents[2] / "data/cases"
GEMM = CASES / "gemm_f32.safetensors"
ATTENTION = CASES / "attention_forward_f16.safetensors"
HOST = harness.build_dir() / "tests/bin/scenario_host"


def plugin(name):
    return harness.build_dir() / f"tests/plugins/{name}/librocm_dispatch_{name}.so"


def install_aotriton(root, release, prefix, families=None):
    """Copies a stand-in release, keeping only the kernel images of `families` if they are given."""
    lib = root / prefix / "lib"
    source = harness.build_dir() / "tests/aotriton" / release / "lib"
    shutil.copytree(source, lib, symlinks=True, dirs_exist_ok=True)
    for family in (lib / "aotriton.images").iterdir():
        if families is not None and family.name not in families:
            shutil.rmtree(family)
    return lib


class Scenario(harness.TestCase):
    def host(self, *steps, env=None):
        """Runs scenario_host, which must survive, and returns what each step printed."""
        result = self.run_program([HOST, *steps], env=env)
        self.stderr = result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def served(self, *steps, env=None):
        """The provider of each call, all of which must give right answers."""
        results = self.host(*steps, env=env)
        self.assertEqual([r["status"] for r in results], ["ROCD_OK"] * len(results), results)
        return [result["provider"] for result in results]

    def use_plugins(self, *names):
        """Puts copies on the search path, and logs each time that one is loaded."""
        self.plugins = self.tmp / "plugins"
        self.plugins.mkdir()
        for name in names:
            shutil.copy(plugin(name), self.plugins)
        self.env["ROCM_DISPATCH_LIB_PATH"] = str(self.plugins)
        self.env["SCRIPTED_LOG"] = str(self.tmp / "loads")

    def candidate(self, explained, provider):
        (found,) = (c for c in explained["candidates"] if c["provider"] == provider)
        return found
