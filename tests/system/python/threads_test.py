"""Whose threads do the CPU's work, and that Python's own can run meanwhile."""

import os
import signal
import sys
import threading
import time
import unittest
from pathlib import Path

import numpy as np
import torch

import rocm_dispatch as rd


def thread_names():
    return [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]


def multiply():
    """Enough work to share out."""
    a = torch.from_numpy(np.ones((512, 512), np.float32))
    return (rd.gemm(a, a, provider="builtin-cpu").numpy() == 512).all()


class Threads(unittest.TestCase):
    def setUp(self):
        self.addCleanup(torch.set_num_threads, torch.get_num_threads())

    def test_tensors_use_as_many_of_pytorchs_threads_as_it_is_told_to(self):
        workers = thread_names().count("rocd-worker")
        for count in (1, 3):
            torch.set_num_threads(count)
            seen = []

            def in_a_thread_that_has_no_team_yet(seen=seen):
                before = set(os.listdir("/proc/self/task"))
                seen.append(multiply())
                seen.append(len(set(os.listdir("/proc/self/task")) - before))

            thread = threading.Thread(target=in_a_thread_that_has_no_team_yet)
            thread.start()
            thread.join()
            self.assertEqual(seen, [True, count - 1])
        self.assertEqual(thread_names().count("rocd-worker"), workers)

    def test_a_forked_child_does_not_wait_for_its_parents_threads(self):
        torch.set_num_threads(2)
        self.assertTrue(multiply())
        if (child := os.fork()) == 0:
            try:
                signal.alarm(60)
                os._exit(0 if multiply() else 1)
            finally:
                os._exit(2)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_the_gil_is_released(self):
        a, out = np.ones((512, 512), np.float32), np.zeros((512, 512), np.float32)
        rd.gemm(a, a)
        # No thread is now made to give way, so this one runs only if the other lets go.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        stop = []

        def work():
            deadline = time.monotonic() + 30
            while not stop and time.monotonic() < deadline:
                rd.gemm(a, a, out=out)

        worker = threading.Thread(target=work)
        worker.start()
        ran_meanwhile = worker.is_alive()
        stop.append(True)
        worker.join()
        self.assertTrue(ran_meanwhile)
