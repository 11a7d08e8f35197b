"""The recurrent cells in bench/programs give what numpy gives, and have their inputs batched."""

from string import Template

import numpy as np
from support import ROOT, CommandTest, floats, sigmoid

STEPS, BATCH, INPUTS, HIDDEN = 30, 2, 3, 4
PROGRAMS = ROOT / "bench/programs"


def lstm(from_row, from_state, h, c, peep=(0, 0, 0)):
    i, f, g, o = np.split(from_row + from_state, 4, axis=1)
    c = sigmoid(f + peep[1] * c) * c + sigmoid(i + peep[0] * c) * np.tanh(g)
    return sigmoid(o + peep[2] * c) * np.tanh(c), c


def gru(from_row, from_state, h, c):
    a, b = np.split(from_row, 3, axis=1), np.split(from_state, 3, axis=1)
    update = sigmoid(a[1] + b[1])
    return (1 - update) * np.tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]) + update * h, c


class Cells(CommandTest):
    def check(self, path, cell, gates, **extra):
        x, width = floats(STEPS, BATCH, INPUTS), gates * HIDDEN
        w_ih, w_hh, bias = floats(width, INPUTS), floats(width, HIDDEN), floats(width)
        np.savez(self.folder / "params.npz", w_ih=w_ih, w_hh=w_hh, bias=bias, **extra)
        np.savez(self.folder / "inputs.npz", x=x)
        h = c = np.zeros((BATCH, HIDDEN))
        expected = []
        for row in x:
            h, c = cell(row @ w_ih.T + bias, h @ w_hh.T, h, c, **extra)
            expected.append(h)

        sizes = {"B": BATCH, "I": INPUTS, "H": HIDDEN, "G3": 3 * HIDDEN, "G4": 4 * HIDDEN}
        program = Template(path.read_text()).substitute(sizes)
        model = ("main.relay", "--params", "params.npz")
        self.baton("run", *model, "--inputs", "inputs.npz", "--output", "y.npy", program=program)
        np.testing.assert_allclose(np.load(self.folder / "y.npy"), expected, atol=1e-5)

        text = self.baton("print", *model, "--after", "batch")
        self.assertNotRegex(text, r"fn \(|@(?!main)")
        self.assertEqual(text.count("nn.dense"), 2)
        before_inner_loop = text[: text.index("%position = 0")]
        self.assertEqual(before_inner_loop.count("nn.dense"), 1)

    def test_every_spelling_of_the_lstm(self):
        paths = sorted(PROGRAMS.glob("lstm_*.relay"))
        self.assertGreater(len(paths), 10)
        for path in paths:
            with self.subTest(path.name):
                self.check(path, lstm, 4)

    def test_gru(self):
        self.check(PROGRAMS / "gru.relay", gru, 3)

    def test_peephole(self):
        self.check(PROGRAMS / "peephole.relay", lstm, 4, peep=floats(3, HIDDEN))
