"""TensorFlow's loops, as tests/tensorflow/export.py exported them, against TensorFlow's results."""

import numpy as np
from support import EXECUTORS, ROOT, CommandTest

FOLDER = ROOT / "tests/tensorflow"


def under(arrays, prefix):
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


class TensorFlow(CommandTest):
    def agrees(self, name):
        with np.load(FOLDER / f"{name}.npz") as file:
            recorded = dict(file)
        cases = sorted({key.split("/")[0] for key in recorded})
        self.assertGreater(len(cases), 2)
        for case in cases:
            np.savez(self.folder / "in.npz", **under(recorded, f"{case}/in/"))
            for executor in EXECUTORS:
                with self.subTest(case=case, executor=executor):
                    files = ["--inputs", "in.npz", "--output", "out.npz"]
                    self.baton("run", FOLDER / f"{name}.onnx", *files, executor)
                    self.compare(under(recorded, f"{case}/out/"))

    def compare(self, expected):
        with np.load(self.folder / "out.npz") as file:
            results = under(file, "out/")
        self.assertEqual(results.keys(), expected.keys())
        for key, result in results.items():
            wanted = expected[key]
            self.assertEqual((result.shape, result.dtype), (wanted.shape, wanted.dtype))
            np.testing.assert_allclose(result, wanted, atol=1e-5)

    def test_masked_gru(self):
        self.agrees("masked_gru")

    def test_while_loop_with_tensor_arrays(self):
        self.agrees("tensor_array")

    def test_decoder_that_stops_early(self):
        self.agrees("decoder")
