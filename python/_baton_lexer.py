"""Colours Relay text for Pygments, which finds this through the package's entry point.

It is outside the package so that it loads without the native library.
"""

from pygments import token
from pygments.lexer import RegexLexer, bygroups, words

KEYWORDS = ("as", "def", "else", "extern", "fn", "free_var", "if", "import", "let", "match", "type")
STRING = r'"(?:[^"\\\n]|\\.)*"'


class RelayLexer(RegexLexer):
    name = "Relay"
    aliases = ["relay"]
    filenames = ["*.relay"]
    tokens = {
        "root": [
            (r"\s+", token.Whitespace),
            (r"//.*", token.Comment.Single),
            (r"/\*", token.Comment.Multiline, "comment"),
            (r"#\[.*?\]", token.Comment.Preproc),
            (STRING, token.String),
            (rf"%(\w+|{STRING})", token.Name.Variable),
            (rf"@([\w.]*\w|{STRING})", token.Name.Function),
            (words(KEYWORDS, suffix=r"\b"), token.Keyword),
            (r"(True|False)\b", token.Keyword.Constant),
            (r"(bool|u?int(8|16|32|64)|float(16|32|64))\b", token.Keyword.Type),
            (r"(\d+(\.\d*)?([eE][-+]?\d+)?([fiu]\d*)?|(inf|nan)f\d*\b)", token.Number),
            (r"[A-Z]\w*", token.Name.Class),
            (r"([a-z_]\w*)(=)(?![=>])", bygroups(token.Name.Attribute, token.Operator)),
            (r"[a-z_][\w.]*(?=\()", token.Name.Builtin),
            (r"\w+", token.Name),
            (r"\.\d+", token.Name.Attribute),
            (r"[-+*/<>=!&|?]+?", token.Operator),
            (r".", token.Punctuation),
        ],
        "comment": [
            (r"/\*", token.Comment.Multiline, "#push"),
            (r"\*/", token.Comment.Multiline, "#pop"),
            (r"[^/*]+|[/*]", token.Comment.Multiline),
        ],
    }
