"""`baton.dask` on a real cluster of processes, on the loopback interface."""

import contextlib
import io
import logging
import os
import signal
import tempfile
import unittest
from pathlib import Path

import baton
import baton.dask
import numpy as np
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

RECURRENCE = """
def @main(%xs: Tensor[(?, 1, 4), float32], %w: Tensor[(4, 4), float32]) {
  @foldl(fn (%h, %x) { tanh(%x + nn.dense(%h, %w)) }, [[0f, 0f, 0f, 0f]], @unstack(%xs))
}
def @divide(%a: int32, %b: int32) { %a / %b }
"""


class Witness:
    """A model that notes each arrival in a process, and kills one worker at its 20th call."""

    def __init__(self, model, folder):
        self.model, self.folder, self.calls = model, folder, 0

    def __setstate__(self, state):
        self.__dict__ = state
        with (self.folder / "arrivals").open("a") as file:
            print(os.getpid(), file=file)

    def __call__(self, xs):
        self.calls += 1
        if self.calls == 20:
            with contextlib.suppress(FileExistsError):
                (self.folder / "killed").symlink_to(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
        return self.model(xs)


class Cluster(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        )
        cls.client = cls.enterClassContext(Client(cls.enterClassContext(cluster)))
        cls.random = np.random.default_rng(0)
        cls.weights = cls.random.random((4, 4), "float32") - 0.5
        cls.model = baton.parse(RECURRENCE, params={"w": cls.weights}, threads=1)

    def test_a_worker_dies_and_no_result_is_lost(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        lengths = self.random.integers(0, 60, 200)
        sequences = [self.random.random((n, 1, 4), "float32") for n in lengths]
        with contextlib.redirect_stdout(io.StringIO()) as bar:
            results = baton.dask.predict(
                self.client, Witness(self.model, folder), sequences, batch_size=4
            )
        for xs, result in zip(sequences, results, strict=True):
            h = np.zeros((1, 4), "float32")
            for x in xs:
                h = np.tanh(x + h @ self.weights.T)
            assert_allclose(result, h, atol=1e-5, strict=True)
        self.assertIn("% Completed", bar.getvalue())
        arrivals = (folder / "arrivals").read_text().split()
        self.assertIn(os.readlink(folder / "killed"), arrivals)
        self.assertEqual(len(arrivals), len(set(arrivals)))
        self.assertNotIn(str(os.getpid()), arrivals)

    def test_forms_of_input(self):
        inputs = [(6, 3), {"b": 2, "a": 8}]
        got = baton.dask.predict(self.client, self.model.divide, inputs, progress=False, timeout=60)
        self.assertEqual(got, [2, 4])
        self.assertEqual(baton.dask.predict(self.client, self.model, []), [])

    def test_an_error_names_its_input_and_nothing_stays_behind(self):
        with self.assertRaisesRegex(baton.Error, "zero") as caught:
            baton.dask.predict(self.client, self.model.divide, [(1, 1), (1, 0)], progress=False)
        self.assertEqual((caught.exception.line, caught.exception.__notes__), (5, ["in input 1"]))
        plugins = self.client.run(lambda dask_worker: list(dask_worker.plugins))
        self.assertNotIn("baton", str(plugins))
