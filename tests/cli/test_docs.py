"""Runs the examples in the README, docs/ and examples/.

A block tagged `relay` is a script test. In one tagged `console`, the lines behind `$ ` are shell
commands, and the others their output, where `...` stands for any text. A block tagged with a file
name as well, as in "```relay cell.relay", is saved under it for the commands that follow.
"""

import json
import os
import re
import subprocess
import sys

from support import BATON, ROOT, CommandTest

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Docs(CommandTest):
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
        for page in PAGES:
            for tag, name, text in BLOCK.findall(page.read_text()):
                if name:
                    (self.folder / name).write_text(text)
                elif tag == "console":
                    for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                        with self.subTest(page=page.name, command=command):
                            self.check_command(command, output)

    def check_command(self, command, expected):
        got = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=os.environ | {"PATH": f"{BATON.parent}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout
        pattern = ".*".join(map(re.escape, expected.rstrip().split("...")))
        self.assertTrue(re.fullmatch(pattern, got.rstrip(), re.DOTALL), f"it printed\n{got}")

    def test_links(self):
        for page in PAGES:
            for target in re.findall(r"\]\(([\w./-]+)[#)]", BLOCK.sub("", page.read_text())):
                self.assertTrue((page.parent / target).exists(), f"{page.name} links to {target}")

    def test_prelude_page_has_every_function(self):
        page = (ROOT / "docs/prelude.md").read_text()
        for source in (ROOT / "prelude").glob("*.relay"):
            for name in re.findall(r"^def (@[\w$]+)", source.read_text(), re.MULTILINE):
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

    def test_lstm_example_follows_the_wave(self):
        folder = ROOT / "examples/lstm"
        flags = ["--params", folder / "weights.safetensors", "--input", "period=11f"]
        rows = json.loads(self.baton("run", folder / "forecast.relay", *flags, "--format", "json"))
        self.assertEqual(len(rows), 12)
        for forecast, truth in rows:
            self.assertAlmostEqual(forecast, truth, delta=0.15)
