"""Every archive format, and archives that try to get out."""

import gzip
import shutil
import tarfile
import unittest
import zipfile

from archives import Link, conda, deb, tar, wheel
from fetch_case import MANIFEST, NOISE, FetchCase

LIBRARY = {
    "lib/libx.so.1.2": NOISE,
    "lib/libx.so": Link("libx.so.1.2"),
    "lib/empty": b"",
    "bin/up": Link("../lib/libx.so"),
    # AOTriton's images have such names.
    "lib/images/FONLY__＊fp16@16_False___gfx942.aks2": b"image",
}


def special(kind, mode=0o644):
    info = tarfile.TarInfo()
    info.type, info.mode = kind, mode
    return info


class Formats(FetchCase):
    def test_each_format_gives_the_same_files(self):
        files = {f"x.tar.{kind}": tar(LIBRARY, kind) for kind in ("gz", "bz2", "zst", "xz")}
        files |= {f"{kind}.deb": deb(LIBRARY, kind) for kind in ("gz", "xz", "zst")}
        files |= {"x.whl": wheel(LIBRARY), "x.conda": conda(LIBRARY)}
        for name, data in files.items():
            with self.subTest(name):
                self.fetch(*self.arguments_for(name, data), "--prune")
                self.assertEqual(self.unpacked(), LIBRARY)

    def test_a_later_archive_is_laid_over_an_earlier_one(self):
        first = self.arguments_for("a.tgz", tar({"a": b"1", "b": b"1", "c": Link("a")}))
        second = self.arguments_for("b.tgz", tar({"b": b"2", "c": b"2"}))
        self.fetch(*first, *second[1:])
        self.assertEqual(self.unpacked(), {"a": b"1", "b": b"2", "c": b"2"})

    def test_an_absolute_link_in_a_deb_stays_in_the_entry(self):
        members = {"opt/rocm-6/lib/a": b"a", "usr/lib/a": Link("/opt/rocm-6/lib/a")}
        self.fetch(*self.arguments_for("x.deb", deb(members)))
        self.assertEqual(self.unpacked()["usr/lib/a"], Link("../../opt/rocm-6/lib/a"))

    def test_hard_links_are_kept_and_setuid_is_not(self):
        members = {"tool": special(tarfile.REGTYPE, 0o6755), "a": b"1", "b": Link("a", hard=True)}
        self.fetch(*self.arguments_for("x.tgz", tar(members)))
        (entry,) = self.entries()
        self.assertEqual((entry / "tool").stat().st_mode & 0o7100, 0o100)
        self.assertTrue((entry / "b").samefile(entry / "a"))


class BadArchives(FetchCase):
    def setUp(self):
        super().setUp()
        self.fetch(*self.sample("earlier"))

    def test_nothing_gets_out(self):
        outside = self.tmp / "outside"
        outside.mkdir()
        (outside / "secret").write_text("secret")
        up = "../../../../outside"
        out, through = "leads out of its folder", "would be written through"
        cases = {
            "dots.tgz": (tar({f"{up}/x": b"x"}), out),
            "inner-dots.tgz": (tar({f"lib/../{up}/x": b"x"}), out),
            "absolute.tgz": (tar({f"{outside}/x": b"x"}), out),
            "absolute-link.tgz": (tar({"l": Link(str(outside)), "l/x": b"x"}), out),
            "climbing-link.tgz": (tar({"l": Link(up), "l/x": b"x"}), out),
            "through-link.tgz": (tar({"a/l": Link(".."), "a/l/m": Link("../..")}), through),
            "hard-link.tgz": (tar({"x": Link(f"{up}/secret", hard=True)}), out),
            "moved-link.tgz": (tar({"a/l": Link(".."), "m": Link("a/l", hard=True)}), "earlier"),
            "dots.whl": (wheel({f"{up}/x": b"x"}), out),
            "link.whl": (wheel({"l": Link(up)}), out),
            "dots.deb": (deb({f"{up}/x": b"x"}), out),
            "link.deb": (deb({"l": Link("/../outside")}), out),
            "dots.conda": (conda({f"{up}/x": b"x"}), out),
            "device.tgz": (tar({"null": special(tarfile.CHRTYPE)}), "is a device"),
            "pipe.tgz": (tar({"pipe": special(tarfile.FIFOTYPE)}), "a pipe"),
            "manifest.tgz": (tar({MANIFEST: b"{}"}), "may not be named"),
            "escape-code.tgz": (tar({"a\x1b[2J": b""}), "a\\x1b[2J is not printable"),
        }
        for name, (data, phrase) in cases.items():
            with self.subTest(name):
                self.assert_fails(self.arguments_for(name, data), f"cannot unpack {name}", phrase)
                self.assertEqual([path.name for path in outside.iterdir()], ["secret"])

    def test_a_chain_of_links_cannot_lead_out(self):
        shutil.rmtree(self.store)
        members = {"a/b/top": Link("../.."), "out": Link("a/b/top/../..")}
        self.fetch(*self.arguments_for("x.tgz", tar(members)))
        (entry,) = self.entries()
        self.assertTrue((entry / "out").resolve().is_relative_to(entry))

    def test_limits(self):
        bomb = self.arguments_for("bomb.tgz", tar({"a": bytes(600_000), "b": bytes(600_000)}))
        self.assert_fails([*bomb, "--max-size", "1M"], "unpacks past the limit of 1.0 MiB")
        twice = {"a": bytes(600_000), "b": Link("a", hard=True)}
        linked = self.arguments_for("linked.tgz", tar(twice))
        self.assert_fails([*linked, "--max-size", "1M"], "unpacks past the limit")
        many = self.arguments_for("many.tgz", tar({"a/b/c/d": b"", "e": b""}))
        self.assert_fails([*many, "--max-files", "4"], "limit of 4 files and folders")
        self.fetch(*many, "--max-files", "5")

    def test_damage_is_reported(self):
        stored = wheel({"a": b"contents"}, zipfile.ZIP_STORED)
        cases = {
            "page.tgz": b"<html>Not found</html>",
            "short.tgz": tar(LIBRARY)[:20_000],
            "short.deb": deb(LIBRARY)[:20_000],
            "no-payload.conda": stored,
            "bad-crc.whl": stored.replace(b"contents", b"CONTENTS"),
            "empty.tgz": tar({}),
        }
        for name, data in cases.items():
            with self.subTest(name):
                self.assert_fails(self.arguments_for(name, data), f"cannot unpack {name}: ")


class CutShort(FetchCase):
    def test_a_tar_that_ends_between_members(self):
        whole = gzip.decompress(tar({"lib/a": b"a" * 512, "lib/b": b"b"}))
        for name, data in ("a.tar", whole[:1024]), ("a.tgz", gzip.compress(whole[:2048])):
            self.assert_fails(self.arguments_for(name, data), "cut short")
        self.fetch(*self.arguments_for("a.tar", whole[:2560]))


if __name__ == "__main__":
    unittest.main()
