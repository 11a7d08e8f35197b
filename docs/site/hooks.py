"""Makes a site of pages that are written to be read in the repository as well.

The README becomes the home page, and orders the manual. A source file that a page links to becomes
a page too. A block's file name becomes its title, and Relay gets colours.
"""

import os
import re
import sys
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, InclusionLevel
from pygments import lexers, token
from pygments.lexer import RegexLexer, bygroups, using
from pygments.lexers.shell import BashLexer

ROOT = Path(__file__).resolve().parents[2]
DOCS, README = ROOT / "docs", ROOT / "README.md"
OUTSIDE = {README: "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
NAMED_BLOCK = re.compile(r"^```(\w+) (\S+)$", re.MULTILINE)

sys.path.insert(0, str(ROOT / "python"))
from _baton_lexer import RelayLexer  # noqa: E402


class TranscriptLexer(RegexLexer):
    """For the shell too, since Pygments' own lexer takes the `%` of a variable for a prompt."""

    tokens = {
        "root": [
            (r"(baton>|  \.\.\.>)(.*\n)", bygroups(token.Generic.Prompt, using(RelayLexer))),
            (r"(\$ )(.*\n)", bygroups(token.Generic.Prompt, using(BashLexer))),
            (r".*\n", token.Generic.Output),
        ]
    }


def linked_from(page: Path) -> list[Path]:
    return [(page.parent / target).resolve() for target in LINK.findall(page.read_text())]


def place_of(path: Path) -> str:
    """Where a file of the repository is in the site."""
    if path in OUTSIDE:
        return OUTSIDE[path]
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    return f"source/{os.path.relpath(path, ROOT)}.md"


def on_config(config: Any) -> None:
    # Pygments has no call to add a lexer, short of installing a package.
    ours = {"relay": RelayLexer, "repl": TranscriptLexer, "transcript": TranscriptLexer}
    for name, lexer in ours.items():
        lexers.LEXERS[name] = (__name__, name, (name,), (), ())
        lexers._lexer_cache[name] = lexer

    # The README's last link to a page is that in its table of the pages.
    rank = {path: index for index, path in enumerate(linked_from(README))}

    def in_order(pages: set[Path]) -> list[str]:
        ordered = sorted(pages, key=lambda page: (page not in rank, rank.get(page), page))
        return [place_of(page) for page in ordered]

    book = [DOCS / "book/README.md", *sorted(DOCS.glob("book/[0-9]*.md"))]
    config.nav = [
        {"Home": place_of(README)},
        {"Book": [place_of(page) for page in book]},
        {"Manual": in_order({*DOCS.glob("*.md"), *OUTSIDE} - {README})},
        {"Internals": in_order(set(DOCS.glob("internals/*.md")))},
    ]


def on_files(files: Any, config: Any) -> None:
    for path, place in OUTSIDE.items():
        files.append(File.generated(config, place, abs_src_path=str(path)))
    for path in {path for page in [README, *DOCS.rglob("*.md")] for path in linked_from(page)}:
        if path.is_file() and place_of(path).startswith("source/"):
            language = {"h": "c", "": "text"}.get(path.suffix[1:], path.suffix[1:])
            text = (
                "---\nsearch: {exclude: true}\n---\n"
                f"# {path.relative_to(ROOT)}\n\n````{language}\n{path.read_text()}````\n"
            )
            hidden = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, place_of(path), content=text, inclusion=hidden))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.abs_src_path is None:
        return markdown
    folder, here = Path(page.file.abs_src_path).parent, Path(page.file.src_uri).parent

    def moved(link: re.Match[str]) -> str:
        return os.path.relpath(place_of((folder / link[0]).resolve()), here)

    # Every other piece is a block of code, which has no links.
    pieces = re.split(r"(^```.*?^```$)", markdown, flags=re.MULTILINE | re.DOTALL)
    pieces[::2] = [LINK.sub(moved, piece) for piece in pieces[::2]]
    text = "".join(pieces).replace("```console\n", "```transcript\n")
    # GitHub needs a bar in a table's code escaped, and Python-Markdown would show the backslash.
    text = re.sub(r"(?m)^\|.*", lambda row: row[0].replace("\\|", "|"), text)
    return NAMED_BLOCK.sub(r'```\1 title="\2"', text)
