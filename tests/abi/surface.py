"""What scripts can depend on besides the ABI, as lines of text that no release may lose."""

import ast
import re

from abi.baseline import ROOT
from abi.samples import FROM_MIRROR, SNAPSHOT, STORED
from system.scenarios.support import GEMM

KINDS = {str: "text", bool: "true or false", int: "a number", float: "a number"}


def flags(test):
    def listed_by(*command):
        usage = test.cli(*command, "--help").stdout
        entries = re.findall(r"^ +(-\S+?(?:, *-\S+?)*)(?= |$)", usage, re.MULTILINE)
        return re.findall(r"-[\w-]+", " ".join(entries))

    yield from (f"flag {flag}" for flag in listed_by())
    commands = test.cli("--help").stdout.partition("Commands:")[2].partition("\n\n")[0]
    for command in re.findall(r"^  (\w+)  ", commands, re.MULTILINE):
        yield f"command {command}"
        yield from (f"flag {command} {flag}" for flag in listed_by(command))


def variables(test):
    """Those that the manual names, and that the library does not take for a typing error."""
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    names = set(re.findall(r"ROCM_DISPATCH_[A-Z_]*[A-Z]\b", manual))
    warnings = test.cli("info", env=dict.fromkeys(names, "") | test.env).stderr
    unknown = re.findall(r"(ROCM_DISPATCH_\w+) is not", warnings)
    return (f"variable {name}" for name in names.difference(unknown))


def reason_codes():
    """Those that the manual lists, and the source has."""
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reasons.md").read_text(), re.MULTILINE)
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.?pp"))
    codes = re.findall(r"`(\w+)`", " ".join(rows))
    return (f"reason {code}" for code in codes if f'"{code}"' in source)


def members(value, path):
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from members(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")
    elif value is not None:
        yield f"{path} is {KINDS[type(value)]}"


def json_members(test):
    replay = ("--replay", SNAPSHOT)
    test.machine("gfx942")
    for name, arguments in {
        "info": ("info", *replay),
        "explain": ("explain", GEMM, "--device", "gpu:0", *replay),
        "doctor": ("doctor", *replay),
        "run": ("run", GEMM, "--device", "cpu"),
        "check": ("check", "--device", "cpu"),
        "tune": ("tune", GEMM, "absent", "--device", "cpu", "--seconds", "1e-6"),
        "tune --list": ("tune", "--list", "--device", "gpu:0"),
        "fetch": ("fetch", "--locked", STORED / "app.lock", *FROM_MIRROR),
        "fetch --list": ("fetch", "--list", "--catalogue", STORED / "catalogue.json"),
        "fetch --verify": ("fetch", "--verify"),
        "error": ("run", "absent"),
    }.items():
        yield from members(test.cli_json(*arguments, status=None), f"json {name} ")


def python_interface(node, name, defined):
    yield name
    if isinstance(node, ast.FunctionDef):
        positional = node.args.posonlyargs + node.args.args
        yield from (f"{name} argument {at} is {a.arg}" for at, a in enumerate(positional))
        yield from (f"{name} takes {a.arg}" for a in node.args.args + node.args.kwonlyargs)
    elif isinstance(node, ast.ClassDef):
        # A private base has no entry of its own, but its methods are the class's.
        bases = (getattr(base, "id", "") for base in node.bases)
        inherited = [member for base in bases if base[:1] == "_" for member in defined[base].body]
        for member in inherited + node.body:
            own = getattr(member, "name", "") or getattr(getattr(member, "target", None), "id", "")
            if own == "__init__" or own[:1].isalpha():
                yield from python_interface(member, f"{name}.{own}", defined)


def python_names():
    """From the source, so that PyTorch need not be installed."""
    for package in ("rocm_dispatch", "rocm_dispatch.torch", "rocm_dispatch.transformers"):
        folder = ROOT / "python" / package.replace(".", "/")
        source = (folder / "__init__.py").read_text()
        exported = re.findall(r'"(\w+)"', re.search(r"__all__ = \[.*?\]", source, re.DOTALL)[0])
        for statement in ast.parse(source).body:
            if not isinstance(statement, ast.ImportFrom) or statement.level != 1:
                continue
            module = ast.parse((folder / f"{statement.module}.py").read_text())
            defined = {getattr(node, "name", None): node for node in module.body}
            for name in (alias.name for alias in statement.names if alias.name in exported):
                yield from python_interface(defined.get(name), f"python {package}.{name}", defined)


def surface(test):
    """`test` is a WithSamples that has been set up."""
    return {*flags(test), *variables(test), *reason_codes(), *json_members(test), *python_names()}
