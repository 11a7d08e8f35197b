"""What models do with their files, and to them."""

import tempfile
import unittest
from pathlib import Path

import baton
import numpy as np

TEXT = "def @main(%x: Tensor[(1, 64), float32], %w: Tensor[(64, 64), float32]) { nn.dense(%x, %w) }"
X = np.ones((1, 64), "float32")


def weights(value):
    return {"w": np.full((64, 64), value, "float32")}


class Files(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_a_loaded_model_does_not_depend_on_its_file(self):
        for ending in (".bvm", ".so", ".relay"):
            with self.subTest(ending):
                path, other = self.folder / f"m{ending}", self.folder / f"other{ending}"
                baton.parse(TEXT, params=weights(1)).save(path)
                baton.parse(TEXT, params=weights(2)).save(other)
                overwritten, emptied = baton.load(path), baton.load(path)
                path.write_bytes(other.read_bytes())
                self.assertEqual(overwritten(X)[0, 0], 64)
                self.assertEqual(baton.load(path)(X)[0, 0], 128)
                path.write_bytes(b"")
                self.assertEqual(emptied(X)[0, 0], 64)
