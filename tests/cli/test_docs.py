"""Runs the examples in the README, docs/ and examples/.

A block tagged `relay` is a script test. In one tagged `console`, the lines behind `$ ` are shell
commands, and the others their output, where `...` stands for any text. A block tagged with a file
name as well, as in "```relay cell.relay", is saved under it for the commands that follow.

Each chapter of the book runs in an empty folder, and must draw there the pictures that it shows.
With BATON_REDRAW=1, what it draws replaces those in docs/book/pictures/.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import unittest
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from support import BATON, IS_SANITIZED, ROOT, CommandTest

MANUAL = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted(ROOT.glob("docs/internals/*.md")),
]
BOOK = sorted((ROOT / "docs/book").glob("*.md"))
PAGES = MANUAL + BOOK
PYTHON_FIRST = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # this one has numpy
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def shell(command, folder, environment):
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout


class PageTest(CommandTest):
    def follow(self, page, folder, environment):
        # The sanitizers' build does not weigh its heap, and a plain host cannot load it.
        if IS_SANITIZED and re.search(r"^\$ .*(--max-memory|-lbaton)", page.read_text(), re.M):
            return
        for tag, name, text in BLOCK.findall(page.read_text()):
            if name:
                (folder / name).write_text(text)
            elif tag == "console":
                for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                    with self.subTest(page=page.name, command=command):
                        got = shell(command, folder, environment).rstrip()
                        pattern = ".*".join(map(re.escape, expected.rstrip().split("...")))
                        self.assertTrue(re.fullmatch(pattern, got, re.DOTALL), f"it printed\n{got}")


class Docs(PageTest):
    def test_programs(self):
        for page in PAGES:
            for index, (tag, name, text) in enumerate(BLOCK.findall(page.read_text())):
                if tag == "relay" and not name:
                    (self.folder / f"{page.stem}_{index}.relay").write_text(text)
        runner = [sys.executable, ROOT / "tests/run_scripts.py", "--baton", BATON, self.folder]
        result = subprocess.run(runner, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout)

    def test_commands(self):
        (self.folder / "examples").symlink_to(ROOT / "examples")
        for page in MANUAL:
            self.follow(page, self.folder, {"PATH": f"{BATON.parent}:{PYTHON_FIRST}"})

    def test_links(self):
        for page in PAGES:
            for target in re.findall(r"\]\(([\w./-]+)[#)]", BLOCK.sub("", page.read_text())):
                self.assertTrue((page.parent / target).exists(), f"{page.name} links to {target}")

    def test_prelude_page_has_every_function(self):
        page = (ROOT / "docs/prelude.md").read_text()
        for source in (ROOT / "prelude").glob("*.relay"):
            for name in re.findall(r"^def (@[\w$.]+)", source.read_text(), re.MULTILINE):
                self.assertIn(re.sub(r"\d", "1", name.replace("$NAME", "S")), page)

    def test_every_prelude_function_checks(self):
        sources = {"float64": "arrays dynamic_arrays core", "int8_any_3": "arrays static_arrays"}
        names = [
            name.replace("$NAME", variant)
            for variant, stems in sources.items()
            for stem in stems.split()
            for name in re.findall(
                r"^def (@[\w$]+)[\[(](?!%\w+[,)])",
                (ROOT / f"prelude/{stem}.relay").read_text(),
                re.MULTILINE,
            )
        ]
        self.assertGreater(len(names), 50)
        self.baton("check", "main.relay", program="; ".join([*names, "0"]))

    def test_the_first_command_writes_english(self):
        """Runs the lines of tools/example that come after the build."""
        lines = (ROOT / "tools/example").read_text().split("\n\n")[-1]
        text = shell(lines.replace("build/baton", f'"{BATON}"'), ROOT, {})
        words = re.findall("[a-z]+", text.lower())
        common = "the of and in to that by be is which as from light rays colours"
        self.assertGreater(len(set(words)), 30, text)
        self.assertGreater(sum(word in common.split() for word in words), len(words) / 4, text)


def copy_checkout(copy):
    """Copies the sources and what is built of them, so that `make` there has nothing to do."""
    sources = [*ROOT.glob("*/*.c"), *ROOT.glob("*/*/*.c")]
    tops = {path.relative_to(ROOT).parts[0] for path in sources} | {"make"}
    tops -= {"python", "plugins"}
    builds = {path.parent.name for path in ROOT.glob("*/libbaton.a")}
    for top in tops - builds:
        shutil.copytree(ROOT / top, copy / top)
        if top != "tests" and (BATON.parent / top).is_dir():
            shutil.copytree(BATON.parent / top, copy / "build" / top)
    shutil.copy2(ROOT / "Makefile", copy)
    for built in [*BATON.parent.glob("libbaton.*"), *BATON.parent.glob("baton-llvm.so"), BATON]:
        shutil.copy2(built, copy / "build", follow_symlinks=False)


def picture_parts(path):
    """What a picture says. Graphviz's layout depends on its version and fonts, so is left out."""
    text = path.read_text()
    if "graphviz" not in text:
        return text.splitlines()
    parts = ElementTree.fromstring(text).iter()
    return sorted(part.text for part in parts if part.tag.endswith(("}text", "}title")))


@unittest.skipIf(IS_SANITIZED, "it is slow there, and the manual reaches the same code")
class Book(PageTest):
    def test_chapters(self):
        checkout = self.folder / "checkout"  # the last chapter changes it
        copy_checkout(checkout)
        environment = {
            "CHECKOUT": str(checkout),
            "PATH": f"{checkout / 'build'}:{PYTHON_FIRST}",
            "BUILD": "build",
            "MAKEFLAGS": "",
        }
        shown = []
        for page in BOOK:
            if "-mcpu=x86-64" in page.read_text() and platform.machine() != "x86_64":
                continue
            folder = self.folder / page.stem
            folder.mkdir()
            self.follow(page, folder, environment)
            for name in re.findall(r"\]\(pictures/(.*)\)", page.read_text()):
                shown.append(page.parent / "pictures" / name)
                if os.environ.get("BATON_REDRAW"):
                    shutil.copy(folder / name, shown[-1])
                with self.subTest(picture=name):
                    self.assertEqual(picture_parts(folder / name), picture_parts(shown[-1]))
        self.assertCountEqual(shown, (ROOT / "docs/book/pictures").iterdir())
