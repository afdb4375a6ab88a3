"""The manual keeps up with the code."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
REASON = re.compile(
    r"(?:decline\(|reject\(|unopenable\(|Reason\{|Declined\(\{|rejection = \{|unusable = \{|"
    r'(?:notes|findings|warnings|problems_|faults)\.push_back\(\s*\{)\s*"([a-z_0-9]+)",'
)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(unittest.TestCase):
    def test_every_link_leads_somewhere(self):
        for page, text in PAGES.items():
            for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
                with self.subTest(f"{page.name}: {target}#{anchor}"):
                    path = (page.parent / target).resolve() if target else page
                    self.assertTrue(path.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(PAGES[path]))

    def test_every_reason_code_is_listed(self):
        library = [
            p for p in ROOT.glob("src/**/*.?pp") if p.parent.name not in ("cli", "provision")
        ]
        codes = {code for path in library for code in REASON.findall(path.read_text())}
        self.assertGreater(len(codes), 50)
        listed = "".join(
            PAGES[ROOT / f"docs/{name}.md"] for name in ("reasons", "devices", "libraries")
        )
        self.assertEqual({code for code in codes if f"`{code}`" not in listed}, set())


if __name__ == "__main__":
    unittest.main()
