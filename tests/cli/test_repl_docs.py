"""Replays the REPL's transcripts in the README and docs/, and a newcomer's first session.

A transcript is a block tagged `repl`. Its lines that start with a prompt are typed, and the others
must be the answer, where `...` stands for any text. The transcripts of a page are one session, in a
folder that holds examples/ and the page's blocks that are tagged with a file name.
"""

import json
import re
import shlex
import xml.etree.ElementTree as ElementTree

import numpy as np
from support import ROOT, sigmoid
from terminal import MORE_PROMPT, PROMPT, TerminalTest
from test_docs import BLOCK, PAGES

START = f"{PROMPT.rstrip()}|{re.escape(MORE_PROMPT.rstrip())}"
EXCHANGE = re.compile(rf"^({START}) ?(.*)\n((?:(?!{START}).*\n)*)", re.MULTILINE)


class Transcripts(TerminalTest):
    def test_every_page(self):
        (self.folder / "examples").symlink_to(ROOT / "examples")
        replayed = 0
        for page in PAGES:
            terminal = self.terminal(TERM="dumb")
            terminal.prompt = PROMPT
            for tag, name, text in BLOCK.findall(page.read_text()):
                if name:
                    (self.folder / name).write_text(text)
                for prompt, line, expected in EXCHANGE.findall(text) if tag == "repl" else []:
                    replayed += 1
                    with self.subTest(page=page.name, line=line):
                        shown, got = terminal.prompt, terminal.enter(line)
                        self.assertEqual(shown.rstrip(), prompt)
                        pattern = ".*".join(map(re.escape, expected.split("...")))
                        self.assertTrue(re.fullmatch(pattern, got, re.DOTALL), f"it printed\n{got}")
        self.assertGreater(replayed, 30)

    def test_the_page_has_every_command(self):
        page = (ROOT / "docs/repl.md").read_text()
        for usage in re.findall(r"^(:\w+.*?)  ", self.baton(input=":help"), re.MULTILINE):
            self.assertIn(f"| `{usage}` |", page)


CELL = """def @cell(%state, %x) {
  let (%h, %c) = %state;
  let %gates = split(nn.dense(%x, %wx) + nn.dense(%h, %wh), indices_or_sections=4, axis=1);
  let %c2 = sigmoid(%gates.1) * %c + sigmoid(%gates.0) * tanh(%gates.2);
  let %h2 = sigmoid(%gates.3) * tanh(%c2);
  ((%h2, %c2), %h2)
}"""


def lstm(xs, wx, wh):
    h = c = np.zeros((1, wh.shape[1]))
    for x in xs:
        i, f, g, o = np.split(x @ wx.T + h @ wh.T, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        yield h


class Newcomer(TerminalTest):
    def enter(self, lines):
        answer = "".join(self.repl.enter(line) for line in lines.splitlines())
        self.assertNotRegex(answer, "error:|warning:")
        return answer

    def test_the_example_in_help_runs(self):
        self.repl = self.terminal()
        example = re.findall(r"^  (.*)$", self.enter(":help"), re.MULTILINE)
        self.assertIn("┤", self.enter("\n".join(example)))

    def test_an_lstm_is_defined_looped_stacked_plotted_profiled_and_saved(self):
        self.repl = self.terminal()
        self.assertIn("sigmoid", self.enter(":doc"))
        self.assertIn("indices_or_sections", self.enter(":doc split"))
        self.assertIn("stacked y", self.enter(":doc @scan"))
        self.enter("let %wx = random.normal(1, shape=[64, 8], scale=0.3f);")
        self.enter("let %wh = random.normal(2, shape=[64, 16], scale=0.3f);")
        self.enter(CELL)
        self.enter("let %xs = random.normal(3, shape=[40, 1, 8]);")
        self.enter("let %zero = zeros(shape=[1, 16])")
        self.enter(":watch @cell %c2")
        answer = self.enter("let (%last, %hs) = @scan(@cell, (%zero, %zero), %xs);")
        self.assertIn("%c2: Tensor[(40, 1, 16), float32]", answer)
        self.assertIn("%hs (40, 1, 16)", self.enter(":plot %hs"))
        self.enter(":plot %c2[:, 0, 3] cell.svg")
        self.assertTrue(ElementTree.parse(self.folder / "cell.svg").getroot().tag.endswith("svg"))
        self.assertIn("dense", self.enter(":profile @scan(@cell, (%zero, %zero), %xs);"))
        self.enter("%hs;\n:output seen.npz (%hs, %xs, %wx, %wh)")
        command = re.search("`baton (.*)`", self.enter(":save lstm.relay"))[1]

        seen, *inputs = (np.load(self.folder / "seen.npz")[f"out/{i}"] for i in range(4))
        np.testing.assert_allclose(seen, list(lstm(*inputs)), atol=1e-5)
        saved = json.loads(self.baton(*shlex.split(command), "--format", "json"))
        np.testing.assert_allclose(saved, seen, atol=1e-6)
        self.assertIn("@scan(@cell", (self.folder / "lstm.relay").read_text())
