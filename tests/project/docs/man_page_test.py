"""The manual pages hold all of `--help`, and the help and the manual agree."""

import re
import unittest
from pathlib import Path

from framework import harness

ROOT = Path(__file__).resolve().parents[3]
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z0-9-]*")
HAS_FETCH = (harness.build_dir() / "bin/rocm-dispatch-fetch").exists()


def flags_in_help(text):
    return set(FLAG.findall(" ".join(re.findall(r"^ +(-\S+(?: +-\S+)?)", text, re.MULTILINE))))


def page_of(*command):
    name = "-".join(["rocm-dispatch", *command])
    page = (harness.build_dir() / f"man/{name}.1").read_text()
    return re.sub(r"\\(f[BIR]|[,/])", "", page).replace("\\-", "-")


class Help(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.overview = self.cli("--help").stdout
        listed = self.overview.split("Commands:")[1].split("\n\n")[0]
        names = re.findall(r"^  (\w+)", listed, re.MULTILINE)
        self.helps = {n: self.cli(n, "--help").stdout for n in names if HAS_FETCH or n != "fetch"}

    def test_each_command_has_a_page_with_an_entry_for_each_flag(self):
        self.assertIn("tune", self.helps)
        for command, text in self.helps.items():
            with self.subTest(command):
                terms = re.findall(r"^\.TP\n(.*)", page_of(command), re.MULTILINE)
                self.assertEqual(set(FLAG.findall(" ".join(terms))), flags_in_help(text))
                self.assertIn(f"rocm-dispatch-{command} (1)", page_of())

    def test_the_manual_uses_real_flags(self):
        manual = "\n".join(p.read_text() for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
        for command, text in self.helps.items():
            with self.subTest(command):
                uses = re.findall(rf"rocm-dispatch {command} ([^`#|\n]*)", manual)
                self.assertLessEqual(set(FLAG.findall(" ".join(uses))), flags_in_help(text))

    def test_the_page_has_exactly_the_settings(self):
        source = (ROOT / "src/support/settings.cpp").read_text()
        suffixes = re.findall(
            r'"(\w+)"', re.search(r"kVariables\[\] = \{(.*?)\}", source, re.DOTALL)[1]
        )
        listed = re.findall(r"^\.TP\nROCM_DISPATCH_(\w+)", page_of(), re.MULTILINE)
        self.assertCountEqual(listed, suffixes)

    def test_the_page_states_the_version(self):
        version = self.cli("--version").stdout.split()[1]
        self.assertIn(f'"rocm_dispatch {version}"', page_of())


if __name__ == "__main__":
    unittest.main()
