"""The man page keeps up with `--help`, and with the variables that the library reads."""

import re
import unittest
from pathlib import Path

from framework import harness

ROOT = Path(__file__).resolve().parents[3]
PAGE = (harness.build_dir() / "man/rocm-dispatch.1").read_text().replace("\\-", "-")
SECTIONS = dict(re.findall(r"^\.S[HS] (.*)\n((?:(?!\.S[HS] ).*\n)*)", PAGE, re.MULTILINE))
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z0-9-]*")
HAS_FETCH = (harness.build_dir() / "bin/rocm-dispatch-fetch").exists()


def terms(section):
    """The heads of a section's tagged paragraphs."""
    return " ".join(re.findall(r"^\.TP\n(.*)", SECTIONS[section], re.MULTILINE))


def flags_in_help(text):
    return set(FLAG.findall(" ".join(re.findall(r"^  (-\S+)", text, re.MULTILINE))))


class ManPageTest(harness.TestCase):
    def test_it_has_every_command_and_exactly_its_flags(self):
        overview = self.cli("--help").stdout
        common = flags_in_help(overview)
        self.assertEqual(set(FLAG.findall(terms("OPTIONS"))), common)
        commands = re.findall(
            r"^  (\w+)", overview.split("Commands:")[1].split("\n\n")[0], re.MULTILINE
        )
        self.assertEqual(re.findall(r"^\.SS (.*)", PAGE, re.MULTILINE), commands)
        for command in commands:
            if command == "fetch" and not HAS_FETCH:
                continue
            with self.subTest(command):
                own = flags_in_help(self.cli(command, "--help").stdout) - common
                self.assertEqual(set(FLAG.findall(terms(command))), own)

    def test_every_example_uses_real_flags(self):
        pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        text = "\n".join([SECTIONS["EXAMPLES"], *(page.read_text() for page in pages)])
        for command in re.findall(r"^\.SS (.*)", PAGE, re.MULTILINE):
            with self.subTest(command):
                uses = re.findall(rf"rocm-dispatch {command} ([^`#|\n]*)", text)
                known = FLAG.findall(terms("OPTIONS") + " " + terms(command))
                self.assertLessEqual(set(FLAG.findall(" ".join(uses))), set(known))

    def test_it_has_exactly_the_settings(self):
        source = (ROOT / "src/support/settings.cpp").read_text()
        suffixes = re.findall(
            r'"(\w+)"', re.search(r"kVariables\[\] = \{(.*?)\}", source, re.DOTALL)[1]
        )
        self.assertCountEqual(re.findall(r"ROCM_DISPATCH_(\w+)", terms("ENVIRONMENT")), suffixes)

    def test_it_states_the_version(self):
        version = self.cli("--version").stdout.split()[1]
        self.assertIn(f'"rocm_dispatch {version}"', PAGE.splitlines()[0])


if __name__ == "__main__":
    unittest.main()
