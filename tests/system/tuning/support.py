"""A made-up GPU with two plug-ins whose speed is scripted, and small GEMM cases."""

from system.cli.case_files import Case, Tensor
from system.scenarios.support import Scenario, plugin

ONE_CALL_A_SAMPLE = ("--seconds", "1e-9")


class TimedMachine(Scenario):
    """By default `usual` goes before `rival`."""

    def setUp(self):
        super().setUp()
        self.root = self.machine("gfx942", hip=6)
        self.files = {name: self.root.install(plugin(name)) for name in ("usual", "rival")}
        self.env.update(ROCM_DISPATCH_PROVIDER="-builtin-gpu", ROCM_DISPATCH_PROBE="off")
        self.script("2", "1")
        self.case = self.gemm(6)

    def script(self, usual, rival):
        self.env.update(TIMED_usual=usual, TIMED_rival=rival)

    def gemm(self, m, **metadata):
        tensors = {
            "a": Tensor.of("F32", [m, 2], range(2 * m)),
            "b": Tensor.of("F32", [2, 2], [1, 2, 3, 4]),
        }
        name = "_".join(["gemm", str(m), *metadata])
        return Case({"op": "gemm", **metadata}, tensors).save(self.tmp / name)

    def tune(self, *arguments, status=0):
        return self.cli_json("tune", *arguments, *ONE_CALL_A_SAMPLE, status=status)["results"]

    def contenders(self, case=None):
        (result,) = self.tune(case or self.case)
        return {
            f"{c['provider']} {c['variant']}".strip(): c for c in result["tuning"]["contenders"]
        }

    def winner(self, case=None):
        (name,) = (name for name, c in self.contenders(case).items() if c["winner"])
        return name

    def serves(self, case=None):
        """Who runs the case, which must be who `explain` says."""
        provider = self.cli_json("run", case or self.case)["provider"]
        self.assertEqual(self.explain(case)["chosen"]["provider"], provider)
        return provider

    def explain(self, case=None):
        return self.cli_json("explain", case or self.case)

    def stored(self):
        return [result["tuning"] for result in self.cli_json("tune", "--list")["results"]]
