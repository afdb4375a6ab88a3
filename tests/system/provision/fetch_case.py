"""What the tests of `fetch` share."""

import ctypes
import hashlib
import json
import platform
import random
import subprocess

from archives import members_of, tar
from framework import harness
from server import Server

MANIFEST = ".rocm-dispatch.json"
NOISE = random.Random(0).randbytes(40_000)
PROGRAM = harness.build_dir() / "bin/rocm-dispatch-fetch"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def obey_file_modes():
    """Root gives up its right to write everywhere; anyone else never had it."""
    drop_from_bounding_set, override_modes = 24, 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, ctypes.c_ulong(override_modes), 0, 0, 0)


class FetchCase(harness.TestCase):
    """No test can leave the machine: other hosts' traffic goes to a proxy that passes on none."""

    def setUp(self):
        super().setUp()
        self.server = self.start_server()
        self.env.update(all_proxy=self.server.url, no_proxy="127.0.0.1")
        self.home = self.tmp / "home"
        self.store = self.home / "store"
        self.env["ROCM_DISPATCH_HOME"] = str(self.home)
        self.releases = []

    def start_server(self, tls=None):
        server = Server(tls)
        self.addCleanup(server.stop)
        return server

    def publish(self, name, data, **conditions):
        """Serves a file, and returns its item for a lock file or a catalogue."""
        self.server.files[name] = data
        return {"url": f"{self.server.url}/{name}", "sha256": sha256(data), **conditions}

    def sample(self, name="sample"):
        """Serves a small package, and returns the arguments that fetch it."""
        return self.arguments_for(f"{name}.tar.gz", tar({"lib/data": NOISE + name.encode()}), name)

    def arguments_for(self, file_name, data, name="sample"):
        item = self.publish(file_name, data)
        return [name, "--url", item["url"], "--sha256", item["sha256"]]

    def add_release(self, name, version, archives, **fields):
        """Adds to this test's catalogue, which `fetch_listed` uses."""
        release = {"name": name, "version": version, "cpu": platform.machine(), "source": "a test"}
        self.releases.append(release | fields | {"archives": archives})
        catalogue = {"catalogue_version": 1, "releases": self.releases}
        (self.tmp / "catalogue.json").write_text(json.dumps(catalogue))

    def fetch(self, *arguments, **options):
        return self.cli("fetch", *arguments, **options)

    def fetch_listed(self, *arguments, **options):
        return self.fetch("--catalogue", self.tmp / "catalogue.json", *arguments, **options)

    def start_fetch(self, *arguments, **options):
        words = [str(word) for word in (PROGRAM, *arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        process = self.enter(subprocess.Popen(words, env=self.env, cwd=self.tmp, **options))
        self.addCleanup(process.kill)
        return process

    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def make_read_only(self):
        for path in [self.home, *self.home.rglob("*")]:
            self.addCleanup(path.chmod, 0o755)
            path.chmod(0o555)

    def entries(self, store=None):
        store = store or self.store
        exclusions = store / ".excluded"
        excluded = exclusions.read_text().split() if exclusions.exists() else []
        return sorted(path for path in store.glob("[!.]*") if path.name not in excluded)

    def snapshot(self, store=None):
        """All that the loader can see."""
        return {entry.name: members_of(entry) for entry in self.entries(store)}

    def unpacked(self):
        (files,) = self.snapshot().values()
        del files[MANIFEST]
        return files

    def assert_fails(self, arguments, *phrases, status=1, **options):
        """Checks the message, and that the store is as it was."""
        before = self.snapshot()
        result = self.fetch(*arguments, status=status, **options)
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)
        self.assertEqual(self.snapshot(), before)
        self.assertFalse((self.store / ".staging").exists())
        return result
