"""The Pygments lexer, and the TextMate grammar on a real engine."""

import re
import unittest
from pathlib import Path

from babi.highlight import Grammars, highlight_line
from pygments import lexers, token

ROOT = Path(__file__).resolve().parents[3]
SAMPLE = ROOT / "tests/editors/colours.relay"
# Each word with the start of its Pygments token and of its TextMate scope.
WANTED = (
    ("def", "Keyword", "keyword.control"),
    ("@nn.cell", "Name.Function", "entity.name.function"),
    ('%"a b"', "Name.Variable", "variable.other"),
    ("Tensor", "Name.Class", "entity.name.type"),
    ("float32", "Keyword.Type", "storage.type"),
    ("nn.softmax", "Name.Builtin", "support.function"),
    ("axis", "Name.Attribute", "entity.other.attribute-name"),
    ("2.5e-3f", "Literal.Number", "constant.numeric"),
    ('"int8"', "Literal.String", "string"),
    ("still", "Comment", "comment.block"),
    ("True", "Keyword.Constant", "constant.language"),
    ("last", "Comment", "comment.line"),
)


class Colours(unittest.TestCase):
    def check(self, kinds, column):
        text = SAMPLE.read_text()
        for row in WANTED:
            start = text.index(row[0])
            for kind in kinds[start : start + len(row[0])]:
                self.assertTrue(kind.startswith(row[column]), (row, kind))

    def test_pygments(self):
        lexer = lexers.get_lexer_for_filename(SAMPLE)
        tokens = lexer.get_tokens(SAMPLE.read_text())
        self.check([str(kind)[len("Token.") :] for kind, text in tokens for _ in text], 1)
        for path in (ROOT / "prelude").glob("*.relay"):
            self.assertNotIn(token.Error, dict(lexer.get_tokens(path.read_text())))

    def test_textmate(self):
        grammars = Grammars(str(ROOT / "editors/vscode/syntaxes"))
        compiler = grammars.compiler_for_scope("relay.tmLanguage")
        state, kinds = compiler.root_state, []
        for number, line in enumerate(SAMPLE.read_text().splitlines(keepends=True)):
            state, regions = highlight_line(compiler, state, line, number == 0)
            kinds += [each.scope[-1] for each in regions for _ in range(each.start, each.end)]
        self.check(kinds, 2)

    def test_all_three_have_the_same_keywords(self):
        from _baton_lexer import KEYWORDS

        for path in ("vim/syntax/relay.vim", "vscode/syntaxes/relay.tmLanguage.json"):
            text = re.sub(r"\|", " ", (ROOT / "editors" / path).read_text())
            self.assertIn(" ".join(KEYWORDS), text)
