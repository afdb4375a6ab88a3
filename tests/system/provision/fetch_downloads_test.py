"""Checksums, retries, resumption, TLS, proxies, mirrors and working offline."""

import contextlib
import os
import pty
import ssl
import subprocess
import unittest

from archives import tar
from fetch_case import NOISE, FetchCase, sha256

FILE = "sample.tar.gz"


class Downloads(FetchCase):
    def setUp(self):
        super().setUp()
        self.arguments = self.sample()
        self.data = self.server.files[FILE]
        self.half = len(self.data) // 2
        self.script = self.server.scripts[FILE]

    def assert_installed_after(self, *starts):
        self.assertEqual(self.unpacked(), {"lib/data": NOISE + b"sample"})
        self.assertEqual([start for _, start in self.server.requests], list(starts))
        self.assertEqual([path.name for path in self.home.iterdir()], ["store"])

    def test_a_second_fetch_downloads_nothing(self):
        first = self.fetch(*self.arguments)
        self.assertRegex(first.stdout, r"^installed +/.*/store/sample-local-[0-9a-f]{16}\n$")
        self.assertNotIn("\r", first.stderr)
        self.assertIn("present", self.fetch(*self.arguments).stdout)
        self.assert_installed_after(0)

    def test_a_wrong_checksum_names_both_and_is_not_kept(self):
        self.server.files[FILE] = other = tar({"lib/data": b"other"})
        self.assert_fails(self.arguments, "wrong checksum", sha256(other), sha256(self.data))
        self.server.files[FILE] = self.data
        self.fetch(*self.arguments)
        self.assert_installed_after(0, 0)

    def test_not_found_is_not_retried(self):
        del self.server.files[FILE]
        result = self.assert_fails([*self.arguments, "--json"], "HTTP 404", FILE)
        self.assertEqual(result.json["error"]["code"], "failed")
        self.assertEqual(len(self.server.requests), 1)

    def test_retries_are_bounded(self):
        self.script += [503] * 5
        self.assert_fails([*self.arguments, "--retries", 2], "after 2 retries", "HTTP 503")
        self.assertEqual(len(self.server.requests), 3)

    def test_a_cut_connection_is_resumed(self):
        self.script += ["cut"]
        self.fetch(*self.arguments)
        self.assert_installed_after(0, self.half)

    def test_a_download_that_advances_uses_up_no_retries(self):
        self.script += ["cut", 503] * 3
        self.fetch(*self.arguments, "--retries", 1)
        self.assertEqual(len(self.server.requests), 7)

    def test_a_silent_server_times_out_and_the_next_run_resumes(self):
        self.script += ["cut", 503, "stall"]
        self.assert_fails([*self.arguments, "--retries", 0], "cannot download")
        self.server.files[FILE] = b"x" * (self.half + 1)
        self.assert_fails([*self.arguments, "--retries", 0, "--timeout", 1], "too slow")
        self.server.files[FILE] = self.data
        self.fetch(*self.arguments)
        self.assert_installed_after(0, self.half, self.half, self.half)

    def test_a_server_that_cannot_resume_starts_over(self):
        for cue in ("no ranges", 416):
            with self.subTest(cue):
                self.server.requests.clear()
                self.script += ["cut", cue]
                self.fetch(*self.arguments)
                self.assert_installed_after(0, self.half, 0)
                self.fetch("--remove", "sample")

    def test_a_spoiled_partial_download_starts_over(self):
        self.script += ["cut", 503]
        self.assert_fails([*self.arguments, "--retries", 0])
        (partial,) = (self.home / "unfinished-downloads").iterdir()
        partial.write_bytes(bytes(100))
        self.fetch(*self.arguments)
        self.assert_installed_after(0, self.half, 100, 0)

    def test_an_unpinned_download_needs_consent_and_is_never_resumed(self):
        unpinned = self.arguments[:3]
        self.assert_fails(unpinned, "--sha256", "--trust-first-download", status=2)
        self.assertEqual(self.server.requests, [])
        self.script += ["cut"]
        self.assertIn(sha256(self.data), self.fetch(*unpinned, "--trust-first-download").stderr)
        self.assert_installed_after(0, 0)

    def test_the_first_download_is_the_pin_from_then_on(self):
        unpinned = [*self.arguments[:3], "--trust-first-download"]
        self.fetch(*unpinned)
        self.server.files[FILE] = tar({"lib/data": b"swapped"})
        self.assertIn("present", self.fetch(*unpinned).stdout)
        (self.entries()[0] / "lib/data").unlink()
        self.assert_fails(unpinned, "wrong checksum")

    def test_a_download_is_limited_whether_or_not_its_size_is_stated(self):
        self.script += [None, "no length"]
        for _ in range(2):
            self.assert_fails([*self.arguments, "--max-size", "1k"], "larger than the limit")

    def test_redirects_are_followed_but_not_to_local_files(self):
        (self.tmp / FILE).write_bytes(self.data)
        self.server.files["moved"] = self.data
        self.script += [(self.tmp / FILE).as_uri(), f"{self.server.url}/moved"]
        self.assert_fails(self.arguments, "cannot download")
        self.fetch(*self.arguments)
        self.assert_installed_after(0, 0, 0)

    def test_a_mirror_replaces_the_address(self):
        mirror = self.start_server()
        self.assert_fails([*self.arguments, "--mirror", mirror.url], "HTTP 404")
        mirror.files[f"a/{FILE}"] = self.data
        self.fetch(*self.arguments, "--mirror", f"{mirror.url}/a/")
        self.assert_installed_after()

    def test_offline_takes_only_local_files(self):
        self.assert_fails([*self.arguments, "--offline"], "--offline forbids", FILE)
        folder = self.tmp / "a mirror, 100% #1"
        folder.mkdir()
        self.assert_fails([*self.arguments, "--offline", "--mirror", folder], "cannot download")
        (folder / FILE).write_bytes(self.data)
        for source in (
            [*self.arguments, "--mirror", folder.name],
            ["sample", "--url", folder / FILE, *self.arguments[3:]],
            ["sample", "--url", (folder / FILE).as_uri(), *self.arguments[3:]],
        ):
            self.fetch(*source, "--offline")
            self.assert_installed_after()
            self.fetch("--remove", "sample")

    def test_an_http_proxy(self):
        origin = self.start_server()
        self.fetch(*self.arguments, "--mirror", origin.url, "--proxy", self.server.url,
                   env={"no_proxy": ""})  # fmt: skip
        self.assertEqual(self.server.proxied, [f"{origin.url}/{FILE}"])
        self.assertEqual(origin.requests, [])
        self.assert_installed_after(0)

    def test_https_directly_and_through_a_proxy(self):
        key, certificate = self.tmp / "key.pem", self.tmp / "certificate.pem"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
        request += " -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        words = [*request.split(), "-keyout", key, "-out", certificate]
        subprocess.run(words, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        secure = self.server.peer = self.start_server(tls)
        secure.files[FILE] = self.data
        arguments = [*self.arguments, "--mirror", secure.url]

        self.assert_fails(arguments, "certificate", "--cacert")
        secure.scripts[FILE] += [f"{self.server.url}/{FILE}"]
        self.assert_fails([*arguments, "--cacert", certificate], "cannot download", '"http"')
        proxied = {"SSL_CERT_FILE": certificate, "https_proxy": self.server.url, "no_proxy": ""}
        self.fetch(*arguments, env=proxied)
        self.assertEqual(self.server.proxied, [f"127.0.0.1:{secure.server_port}"])
        self.assert_installed_after()

    def test_a_terminal_gets_a_progress_bar(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.start_fetch(*self.arguments, stderr=theirs)
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
        self.assertEqual(process.wait(), 0)
        self.assertRegex(shown.decode(), r"\[#{20}\] 100% of 39\.\d KiB sample.tar.gz")


if __name__ == "__main__":
    unittest.main()
