"""The manual keeps up with the code."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
REASON = re.compile(
    r"(?:decline\(|reject\(|unopenable\(|Reason\{|Declined\(\{|rejection = \{|unusable = \{|"
    r'(?:notes|findings|warnings|problems_|faults)\.push_back\(\s*\{)\s*"([a-z_0-9]+)",'
)
# What the snippets take for granted.
C_PREAMBLE = """
#include <rocm_dispatch/rocm_dispatch.h>
#include <stdio.h>
void snippets(void* q_data, void* k_data, void* v_data, void* out_data, void* stream,
              rocd_tensor lse, rocd_tensor dout, rocd_tensor dq, rocd_tensor dk, rocd_tensor dv,
              uint64_t seed, uint64_t step)
"""


def source_text(*patterns):
    """With adjacent string literals joined."""
    text = "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    return re.sub(r'"\s*\n\s*f?"', "", text)


def first_column(page):
    return re.findall(r"^\| (.*?) \|", PAGES[ROOT / "docs" / page], re.MULTILINE)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(unittest.TestCase):
    def test_every_link_leads_somewhere(self):
        for page, text in PAGES.items():
            prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
            for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(f"{page.name}: {target}#{anchor}"):
                    path = (page.parent / target).resolve() if target else page
                    self.assertTrue(path.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(PAGES[path]))

    def test_every_reason_code_is_listed_once_and_no_other(self):
        library = [
            p
            for p in ROOT.glob("src/**/*.?pp")
            if not {"cli", "provision"} & {*p.relative_to(ROOT).parts}
        ]
        source = "\n".join(path.read_text() for path in library)
        codes = set(REASON.findall(source))
        self.assertGreater(len(codes), 50)
        listed = re.findall(r"`(\w+)`", " ".join(first_column("reasons.md")))
        self.assertEqual(codes - set(listed), set())
        self.assertEqual([c for c in listed if listed.count(c) > 1 or f'"{c}"' not in source], [])

    def test_troubleshooting_has_every_status(self):
        header = source_text("include/rocm_dispatch/rocm_dispatch.h")
        statuses = re.findall(
            r"^  (ROCD_\w+) =", header.split("ROCD_OK = 0")[1].split("}")[0], re.MULTILINE
        )
        listed = re.findall(r"`(ROCD_\w+)`", " ".join(first_column("troubleshooting.md")))
        self.assertEqual(listed, statuses)

    def test_troubleshooting_quotes_real_messages(self):
        source = source_text("src/**/*.?pp", "python/**/*.py")
        quotes = re.findall(r'"(.*?)"', " ".join(first_column("troubleshooting.md")))
        self.assertGreater(len(quotes), 10)
        self.assertEqual([quote for quote in quotes if quote not in source], [])

    def test_the_c_of_the_api_page_compiles(self):
        snippets = re.findall(r"```c\n(.*?)```", PAGES[ROOT / "docs/api.md"], re.DOTALL)
        self.assertTrue(snippets)
        flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT}/include"]
        program = f"{C_PREAMBLE}{{\n{''.join(snippets)}}}\n"
        subprocess.run([os.environ["CC"], *flags, "-xc", "-"], input=program, text=True, check=True)


if __name__ == "__main__":
    unittest.main()
