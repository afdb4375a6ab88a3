"""Writing lock files, and reproducing a store from one."""

import json
import unittest
from pathlib import Path

from archives import tar
from fetch_case import FetchCase


class LockFiles(FetchCase):
    def setUp(self):
        super().setUp()
        self.lock = self.tmp / "app.lock"
        self.fetch(*self.sample("second"))
        self.fetch(*self.sample("first")[:3], "--trust-first-download", "--write-lock", self.lock)
        self.text = self.lock.read_text()
        self.locked = ["--locked", self.lock]

    def test_it_reproduces_the_store_and_itself(self):
        self.fetch(*self.locked, "--home", "elsewhere", "--write-lock", "again.lock")
        self.assertEqual(len(self.entries()), 2)
        self.assertEqual(self.snapshot(self.tmp / "elsewhere/store"), self.snapshot())
        self.assertEqual((self.tmp / "again.lock").read_text(), self.text)

    def test_a_component_that_is_named_but_absent_leaves_the_file_alone(self):
        self.assert_fails(["--list", "aotriton", "--write-lock", self.lock], "holds no aotriton")
        self.assertEqual(self.lock.read_text(), self.text)

    def test_the_example_in_the_manual_is_read(self):
        page = (Path(__file__).resolve().parents[3] / "docs/fetching.md").read_text()
        self.lock.write_text(page.split("```json")[1].split("```")[0])
        report = self.fetch(*self.locked, "--home", "new", "--offline", "--dry-run", "--json").json
        self.assertEqual([package["name"] for package in report["packages"]], ["bitsandbytes"])

    def test_a_mirror_is_not_recorded(self):
        mirror = self.start_server()
        mirror.files = self.server.files
        self.fetch(*self.locked, "--home", "new", "--mirror", mirror.url, "--write-lock", self.lock)
        self.assertEqual(len(mirror.requests), 2)
        self.assertEqual(self.lock.read_text(), self.text)

    def test_one_bad_archive_installs_nothing(self):
        self.fetch("--remove", "first", "second")
        self.server.files["second.tar.gz"] = tar({"lib/data": b"changed"})
        self.assert_fails(self.locked, "wrong checksum")

    def test_an_extra_entry_fails_unless_it_is_pruned(self):
        exact = self.snapshot()
        self.fetch(*self.sample("extra"))
        self.assert_fails(self.locked, "extra-local-", "--prune")
        self.assertIn("removed", self.fetch(*self.locked, "--prune").stdout)
        self.assertEqual(self.snapshot(), exact)

    def test_a_changed_byte_is_put_right(self):
        exact = self.snapshot()
        with open(self.entries()[0] / "lib/data", "r+b") as file:
            file.write(b"!")
        self.fetch(*self.locked)
        self.assertEqual(self.snapshot(), exact)

    def test_a_dry_run_writes_the_lock_that_a_fetch_would(self):
        self.fetch("--remove", "first")
        arguments = self.sample("first")
        dry = ["--dry-run", "--write-lock", "dry.lock"]
        self.assert_fails([*arguments[:3], *dry], "has no pin", status=2)
        self.assert_fails([*arguments, *dry], status=0)
        self.assertEqual((self.tmp / "dry.lock").read_text(), self.text)

    def test_the_format_of_version_1_is_frozen(self):
        archive = {"url": "file:///a.whl", "sha256": "0" * 64, "format": "zip", "only": ["a/*"]}
        package = {"name": "a", "version": "1.0", "archives": [archive]}
        self.lock.write_text(json.dumps({"lock_version": 1, "packages": [package]}))
        result = self.fetch(*self.locked, "--dry-run", "--home", "new")
        self.assertIn("/a-1.0-53321935915eeb13\n", result.stdout)

    def test_other_spellings_read_the_same(self):
        digest = json.loads(self.text)["packages"][0]["archives"][0]["sha256"]
        spellings = {
            "BOM": self.text.encode("utf-8-sig"),
            "CRLF": self.text.replace("\n", "\r\n").encode(),
            "upper case": self.text.replace(digest, digest.upper()).encode(),
            "labelled": self.text.replace(digest, f" SHA256:{digest}").encode(),
            "one line": json.dumps(json.loads(self.text), sort_keys=True).encode(),
        }
        for name, data in spellings.items():
            with self.subTest(name):
                self.lock.write_bytes(data)
                self.fetch(*self.locked, "--offline", "--write-lock", self.lock)
                self.assertEqual(self.lock.read_text(), self.text)

    def test_a_file_that_is_not_utf_8_is_told_so(self):
        for encoding in ("utf-16", "utf-16-be", "utf-32"):
            self.lock.write_bytes(self.text.encode(encoding))
            self.assert_fails(self.locked, str(self.lock), "not UTF-8", status=2)

    def test_faults_are_located(self):
        version, url = '"lock_version": 1', self.server.url
        edits = [
            (version, '"lock_version": 2, "new": 0', "lock_version is 2, and this rocm-dispatch"),
            (version, '"lock_version": "1"', 'lock_version is "1"; it must be a whole number'),
            (version, f"{version}, {version}", "the key 'lock_version' twice"),
            (version, "<<<<<<< HEAD", "not valid JSON: parse error at line 2"),
            (version, '"a": ' + "[" * 100_000, "nested more than"),
            ('"sha256"', '"sha265"', "packages[0].archives[0].sha265 is not a known key"),
            ('"sha256"', '"only"', "packages[0].archives[0].sha256 is missing"),
            ('"sha256": "', '"sha256": "0', "a SHA-256 is 64 hexadecimal digits"),
            ('"first"', '"../first"', 'packages[0].name is "../first"'),
            ('"local"', '"1/../../x"', "packages[0].version"),
            ('"tar"', '"rar"', "it must be tar, zip, deb or conda"),
            (url, url.replace("http", "ftp"), "must start with https://"),
            (url, url.replace("//", "//me:secret@"), "use ~/.netrc"),
            (self.text, "", "not valid JSON"),
        ]
        for old, new, phrase in edits:
            with self.subTest(phrase):
                self.lock.write_text(self.text.replace(old, new, 1))
                result = self.assert_fails(self.locked, str(self.lock), phrase, status=2)
                self.assertNotIn("secret", result.stderr)
        self.assert_fails(["--locked", "absent.lock"], "absent.lock: No such file", status=2)


if __name__ == "__main__":
    unittest.main()
