"""The store: atomicity, sharing, checking and removal."""

import itertools
import shutil
import signal
import threading
import unittest

from archives import Link, members_of, tar
from fetch_case import MANIFEST, PROGRAM, FetchCase, obey_file_modes
from framework import harness


class Faults(FetchCase):
    """Strikes at each call that changes the disk, in turn."""

    def setUp(self):
        super().setUp()
        self.fetch(*self.sample("earlier"))
        self.before = self.snapshot()
        shutil.copytree(self.home, self.tmp / "before")
        library = {"lib/a.so.1": b"a", "lib/a.so": Link("a.so.1")}
        self.add_release("a", "1", [self.publish("a.tgz", tar(library))])
        self.add_release("b", "1", [self.publish("b.tgz", tar({"b": b"b"}))])

    def with_fault(self, fault):
        return {
            "LD_PRELOAD": harness.build_dir() / "tests/provision/libfetch_faults.so",
            "ASAN_OPTIONS": self.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
            "FAULT": fault,
        }

    def strike_everywhere(self, fault, *arguments):
        command = [PROGRAM, "--catalogue", self.tmp / "catalogue.json", *arguments]
        env = self.with_fault(fault)
        for call in itertools.count(1):
            shutil.rmtree(self.home)
            shutil.copytree(self.tmp / "before", self.home)
            result = self.run_program(command, env=env | {"FAULT_AT": call}, status=None)
            if result.status == 0:
                self.assertGreater(call, 3)
                return
            yield result

    def test_kill_9_leaves_the_store_as_it_was_or_wholly_changed(self):
        arguments = ["a", "b", "--prune"]
        self.fetch_listed(*arguments)
        after = self.snapshot()
        seen = []
        for result in self.strike_everywhere("kill", *arguments):
            self.assertEqual(result.status, -signal.SIGKILL)
            seen.append([self.before, after].index(self.snapshot()))
            self.fetch_listed(*arguments)
            self.assertEqual(self.snapshot(), after)
        self.assertEqual(set(seen), {0, 1})

    def test_the_next_writer_clears_away_what_was_never_committed(self):
        (entry,) = self.entries()
        (self.store / ".excluded").write_text(f"{entry.name}\n..\n")
        self.assertIn("nothing in", self.fetch("--verify").stdout)
        self.fetch_listed("b")
        left = sorted(path.name.partition("-")[0] for path in self.store.iterdir())
        self.assertEqual(left, [".format", ".lock", "b"])

    def test_kill_9_during_removal_leaves_no_part_of_a_package(self):
        for _ in self.strike_everywhere("kill", "--remove", "earlier"):
            self.assertIn(self.snapshot(), [self.before, {}])

    def test_a_full_disk_neither_installs_nor_prunes(self):
        for result in self.strike_everywhere("full", "a", "b", "--prune"):
            self.assertEqual(result.status, 1)
            self.assertIn("No space left on device", result.stderr)
            self.assertEqual(members_of(self.store), members_of(self.tmp / "before/store"))
        self.assertEqual(len(self.entries()), 2)

    def test_remove_can_free_a_full_disk(self):
        self.fetch_listed("a")
        self.run_program([PROGRAM, "--remove", "a", "earlier"], env=self.with_fault("no_space"))
        self.assertEqual(sorted(path.name for path in self.store.iterdir()), [".format", ".lock"])


class Sharing(FetchCase):
    def test_16_processes_cause_one_download(self):
        arguments = [*self.sample(), "--write-lock", "all.lock"]
        everyone_is_in = threading.Event()
        self.server.scripts["sample.tar.gz"] += [lambda: everyone_is_in.wait() and None] * 16
        self.addCleanup(everyone_is_in.set)
        ranks = [self.start_fetch(*arguments) for _ in range(16)]
        doing = sorted(rank.stderr.readline().split()[1] for rank in ranks)
        self.assertEqual(doing, ["downloading"] + ["waiting"] * 15)
        everyone_is_in.set()
        states = sorted(rank.communicate()[0].split()[0] for rank in ranks)
        self.assertEqual(states, ["installed"] + ["present"] * 15)
        self.assertEqual([rank.returncode for rank in ranks], [0] * 16)
        self.assertEqual(len(self.server.requests), 1)
        self.fetch("--locked", "all.lock", "--offline")

    def test_a_waiter_takes_over_from_a_killed_process(self):
        arguments = self.sample()
        asked = threading.Event()
        self.server.scripts["sample.tar.gz"] += [lambda: asked.set() or "stall"]
        first = self.start_fetch(*arguments)
        self.assertTrue(asked.wait(300))
        second = self.start_fetch(*arguments)
        self.assertIn("waiting", second.stderr.readline())
        first.kill()
        self.assertIn("installed", second.communicate()[0])

    def test_a_read_only_store(self):
        arguments = self.sample()
        self.fetch(*arguments, "--write-lock", "app.lock")
        self.make_read_only()
        for words in (arguments, ["--locked", "app.lock"], ["--verify"], ["--list"]):
            process = self.start_fetch(*words, preexec_fn=obey_file_modes)
            self.assertIn("present", process.communicate()[0])
            self.assertEqual(process.returncode, 0)
        process = self.start_fetch(*self.sample("other"), preexec_fn=obey_file_modes)
        self.assertRegex(process.communicate()[1], "Permission denied. ROCM_DISPATCH_HOME")
        self.assertEqual(process.returncode, 1)
        self.assertEqual(len(self.server.requests), 1)


class Upkeep(FetchCase):
    def setUp(self):
        super().setUp()
        members = {"lib/a": b"aaa", "lib/b": b"bbb", "lib/link": Link("a")}
        self.arguments = self.arguments_for("x.tgz", tar(members))
        self.fetch(*self.arguments)
        (self.entry,) = self.entries()

    def test_verify_names_each_difference(self):
        self.assertIn("present", self.fetch("--verify").stdout)
        (self.entry / "lib/a").write_bytes(b"AAA")
        (self.entry / "lib/b").rename(self.entry / "lib/c")
        (self.entry / "lib/link").unlink()
        (self.entry / "lib/link").symlink_to("c")
        (report,) = self.fetch("--verify", "--json", status=1).json["packages"]
        damage = "lib/a has changed, lib/b is missing, lib/c was added, lib/link has changed"
        self.assertEqual(", ".join(report["damage"]), damage)
        self.assert_fails(["--verify", "magma"], "holds no magma")

    def test_a_damaged_entry_is_replaced(self):
        intact = self.snapshot()
        for victim in ("lib/b", MANIFEST):
            (self.entry / victim).write_bytes(b"")
            self.assertIn("damaged", self.fetch("--list").stdout)
            self.assertIn("replacing", self.fetch(*self.arguments).stderr)
            self.assertEqual(self.snapshot(), intact)

    def test_a_users_files_are_never_deleted(self):
        mine = self.entry / "lib/more/mine"
        mine.parent.mkdir()
        mine.write_text("added")
        self.assertIn("present", self.fetch(*self.arguments).stdout)

        (self.entry / "lib/b").write_text("patched")
        self.assertIn("kept in", self.fetch(*self.arguments, "--write-lock", "lock").stderr)
        self.assertEqual((mine.read_text(), (self.entry / "lib/b").read_text()), ("added", "bbb"))

        self.fetch("--locked", "lock")
        self.assertFalse(mine.exists())
        kept = sorted(path for path in (self.home / "set-aside").rglob("*") if path.is_file())
        self.assertEqual([path.read_text() for path in kept], ["patched", "added"])

    def test_a_replaced_lock_file_keeps_its_permissions(self):
        lock = self.tmp / "lock"
        lock.touch(0o600)
        self.fetch("--list", "--write-lock", lock)
        self.assertEqual((lock.stat().st_mode & 0o777, lock.read_text()[0]), (0o600, "{"))

    def test_remove_takes_only_what_is_named(self):
        self.fetch(*self.sample("other"))
        self.assert_fails(["--remove"], "needs the name", status=2)
        self.assert_fails(["--remove", "other", "absent"], "holds no absent")
        self.assert_fails(["--remove", ".."], "holds no ..")
        self.assert_fails(["--remove", "other", "--dry-run"], status=0)
        self.fetch("--remove", "Other==local")
        self.assertEqual(self.entries(), [self.entry])
        self.fetch("--remove", self.entry.name)
        self.assertEqual(self.entries(), [])

    def test_removing_a_link_spares_what_it_leads_to(self):
        mine = self.tmp / "mine"
        mine.mkdir()
        (self.store / "a-link").symlink_to(mine)
        self.fetch("--remove", "a-link", "sample")
        self.assertEqual((self.entries(), list(mine.iterdir())), ([], []))

    def test_prune_spares_a_folder_that_fetch_did_not_make(self):
        (self.store / "mine").mkdir()
        self.assert_fails([*self.sample("other"), "--prune"], "did not put it there")

    def test_a_newer_store_is_refused(self):
        self.assertEqual((self.store / ".format").read_text(), "1\n")
        (self.store / ".format").write_text("2\n")
        for words in (self.sample("other"), ["--list"], ["--remove", "sample"]):
            self.assert_fails(words, "has format 2", "upgrade")


if __name__ == "__main__":
    unittest.main()
