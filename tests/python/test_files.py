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

    def test_params_that_bind_nothing_are_an_error(self):
        baton.parse(TEXT, params=weights(1)).save(self.folder / "m.bvm")
        np.savez(self.folder / "tuned.npz", **weights(2))
        with self.assertRaisesRegex(baton.Error, "tuned.npz binds no parameter.*holds w.*%x"):
            baton.load(self.folder / "m.bvm", params=self.folder / "tuned.npz")

    def test_params_that_are_left_over_are_a_warning(self):
        np.savez(self.folder / "w.npz", labels=np.array(["a"]), **weights(2))
        with self.assertWarnsRegex(UserWarning, "bind no parameter.*labels"):
            model = baton.parse(TEXT, params=self.folder / "w.npz")
        self.assertEqual(model(X)[0, 0], 128)

    def test_saving_spares_the_source(self):
        source, compiled = self.folder / "m.relay", self.folder / "m.bvm"
        source.write_text("// A comment that only this file has.\n" + TEXT)
        model = baton.load(source, params=weights(1))
        with self.assertRaisesRegex(baton.Error, "read as an input"):
            model.save(source)
        self.assertIn("comment", source.read_text())
        model.save(compiled)
        baton.load(compiled).save(compiled)
        with self.assertRaisesRegex(baton.Error, "read as an input"):
            baton.load(compiled).save(compiled, strip=True)
        self.assertIn("nn.dense", baton.load(compiled).relay)
