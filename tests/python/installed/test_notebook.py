"""The tour and `%%relay` cells, on a real kernel."""

import unittest
from pathlib import Path

import nbformat
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[3]


def shown(output):
    data = output.get("data", {})
    parts = [output.get("text", ""), *output.get("traceback", []), *data.values()]
    return "\n".join(map(str, parts))


class Tour(unittest.TestCase):
    def test_it_runs_and_shows_its_pictures(self):
        notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
        NotebookClient(notebook, timeout=120).execute()
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        self.assertEqual(sum("image/svg+xml" in each.get("data", {}) for each in outputs), 3)
        (error,) = (output for output in outputs if output.output_type == "error")
        self.assertRegex(error.traceback[0], r"^<cell 5>:2:1: error: nn.dense: .* 5 features")
        self.assertIn("whole loop", "".join(map(shown, outputs)))
        self.assertIn("@main(%x: Tensor[(?, 2), float32]) ->", shown(outputs[-1]))


class Cells(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.manager, cls.client = start_new_kernel()
        cls.addClassCleanup(cls.manager.shutdown_kernel, now=True)
        cls.addClassCleanup(cls.client.stop_channels)
        cls.client.execute_interactive("%load_ext baton\nimport numpy as np")

    def cell(self, code, on_output=lambda text: None):
        texts = []

        def take(message):
            texts.append(shown(message["content"]))
            on_output(texts[-1])

        self.client.execute_interactive(code, output_hook=take, timeout=120)
        return "".join(texts).strip()

    def test_variables_follow_changes_on_either_side(self):
        self.cell("x = np.arange(3, dtype='int32'); pair = (1.5, [2, 3])")
        self.cell("%%relay\nlet %y = (%x * 2, Cons(Some(%pair.0), Nil), %pair.1)")
        self.assertEqual(self.cell("y[0].tolist(), y[1][0].constructor"), "([0, 2, 4], 'Some')")
        self.cell("x[0] = 10")
        self.assertIn("= (13, 1)", self.cell("%%relay\n(sum(%x), @length(%y.1))"))
        self.cell("%%relay\nlet %x = 7i64")
        self.assertIn("= 8", self.cell("%%relay\n%x + 1i64"))
        self.assertEqual(self.cell("int(x)"), "7")

    def test_python_keeps_what_is_no_data(self):
        self.assertIn("keeps its own `np`", self.cell("%%relay\nlet %np = 1"))
        self.assertEqual(self.cell("np.__name__"), "'numpy'")

    def test_definitions_are_called_at_their_latest(self):
        self.cell("%%relay\ndef @twice(%v) { %v + %v }")
        self.assertEqual(self.cell("f = twice; f([1, 2]).tolist(), float(f(0.5))"), "([2, 4], 1.0)")
        self.cell("%%relay\ndef @twice(%v: int32) { 3 * %v }")
        self.assertEqual(self.cell("int(f(2))"), "6")
        message = self.cell("f(2.5)")
        self.assertIn("int32", message)
        self.assertNotIn("Traceback", message)
        self.assertNotIn("argument_1", self.cell("%%relay\n:browse"))

    def test_a_cell_ends_at_its_first_fault(self):
        self.assertIn(":3:", self.cell("%%relay\nlet %early = 1\n1 / 0\nlet %late = 2"))
        self.assertEqual(self.cell("'early' in dir(), 'late' in dir()"), "(True, False)")

    def test_an_interrupt_keeps_the_session(self):
        self.cell("%%relay\nlet %kept = 5\ndef @forever(%n: int32) -> int32 { @forever(%n) }")

        def interrupt(text):
            if "31337" in text:
                self.manager.interrupt_kernel()

        self.assertIn("interrupted", self.cell("%%relay\nprint(31337); @forever(0)", interrupt))
        self.assertIn("@forever", self.cell("%%relay\n:browse"))

    def test_a_reset_takes_flags(self):
        self.assertIn("has no flag", self.cell("%relay_reset --fly"))
        self.cell("%relay_reset --jit never")
        self.assertIn("jit never", self.cell("%%relay\n:set"))
