"""The includes follow the two tables of folders in docs/architecture.md."""

import ast
import graphlib
import os
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SUFFIXES = (".c", ".h", ".cpp", ".hpp", ".hip")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)


def sources(folder):
    found = [path for path in (ROOT / folder).rglob("*") if path.suffix in SUFFIXES]
    assert found, f"there are no sources in {folder}"
    return found


def includes(folder):
    """(file, header) for each of the project's own headers that `folder` includes."""
    for path in sources(folder):
        for name in INCLUDE.findall(path.read_text()):
            bases = (path.parent, ROOT / "src", ROOT / "kernels", ROOT / "tests")
            header = next((base / name for base in bases if (base / name).is_file()), None)
            if header:
                yield os.path.relpath(path, ROOT), os.path.relpath(header, ROOT)


def is_within(path, folders):
    return any(Path(path).is_relative_to(folder) for folder in folders)


def table(heading):
    """The rows under a heading of the page: the first cell's folder, and the last cell's."""
    page = (ROOT / "docs/architecture.md").read_text()
    section = page.partition(f"\n## {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", section, re.MULTILINE)
    return {folder: re.findall(r"`([\w/]+)`", last) for folder, last in rows}


LAYERS = table("Layers")
BESIDE = table("Beside the library")
PROVIDERS = re.search(
    r"set\(folders ([^)]+)\)", (ROOT / "src/providers/CMakeLists.txt").read_text()
)[1].split()


class Layers(unittest.TestCase):
    maxDiff = None

    def assert_includes_only(self, folder, allowed):
        strays = [pair for pair in includes(folder) if not is_within(pair[1], [folder, *allowed])]
        self.assertEqual(strays, [], f"{folder} may include {allowed}")

    def test_every_folder_is_in_a_table(self):
        for path in sources("src") + sources("kernels"):
            self.assertTrue(is_within(path.relative_to(ROOT), [*LAYERS, *BESIDE]), path)

    def test_the_layers_include_downwards(self):
        order = list(LAYERS)
        for index, layer in enumerate(order):
            with self.subTest(layer):
                self.assert_includes_only(layer, order[index + 1 :] + LAYERS[layer])

    def test_the_rest_include_what_is_listed(self):
        for folder, allowed in BESIDE.items():
            with self.subTest(folder):
                self.assert_includes_only(folder, allowed)

    def test_only_a_provider_includes_its_own_headers(self):
        folders = [f"src/providers/{provider}" for provider in PROVIDERS]
        strays = [
            (path, header)
            for path, header in includes("src")
            for folder in folders
            if is_within(header, [folder]) and not is_within(path, [folder])
        ]
        self.assertEqual(strays, [])

    def test_the_folders_of_dispatch_have_no_cycle(self):
        graph = graphlib.TopologicalSorter()
        for path, header in includes("src/dispatch"):
            if Path(path).parent != Path(header).parent:
                graph.add(Path(path).parent, Path(header).parent)
        self.assertGreater(len(list(graph.static_order())), 6)

    def test_the_python_modules_have_no_cycle(self):
        graph = graphlib.TopologicalSorter()
        for path in (ROOT / "python").rglob("_*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.level:
                    names = [node.module] if node.module else [name.name for name in node.names]
                    graph.add(path, *(path.parents[node.level - 1] / f"{n}.py" for n in names))
        self.assertGreater(len(list(graph.static_order())), 15)

    def test_the_choice_names_no_provider(self):
        names = re.compile(
            rf"(?<![a-z])({'|'.join(PROVIDERS)})".replace("_", "[-_]"), re.IGNORECASE
        )
        for folder in (
            "src/api",
            "src/cases",
            "src/dispatch",
            "src/loader",
            "src/ops",
            "src/support",
        ):
            for path in sources(folder):
                code = re.sub(r"//.*", "", path.read_text())
                self.assertEqual(names.findall(code), [], path)


if __name__ == "__main__":
    unittest.main()
