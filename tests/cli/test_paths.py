"""Each path into the repository that a page or a comment names exists."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs/internals/architecture.md").read_text())
FOLDERS += ["bench", "docs", "examples", "make", "packaging", "tests", "tools"]
PATH = re.compile(rf"(?<![\w./<$-])(?:{'|'.join(FOLDERS)})/[\w./*-]*")
COMMENTS = {
    ".md": r"(?s).+",
    ".py": r'#.*|(?s:""".*?""")',
    ".mk": r"#.*",
    "": r"#.*",
} | dict.fromkeys((".c", ".h", ".relay"), r"//.*|(?s:/\*.*?\*/)")
NOT_KEPT = {"examples/vad/silero_vad.onnx", "tests/fuzz/found/TARGET-NAME"}  # the reader makes them


def missing_paths(file, text):
    """A path starts at the root, or at a folder above the file that names it."""
    comments = "\n".join(re.findall(COMMENTS[file.suffix], text))
    paths = {path.rstrip("./") for path in PATH.findall(comments)} - NOT_KEPT
    starts = [folder for folder in file.parents if folder.is_relative_to(ROOT)]
    return sorted(path for path in paths if not any(any(start.glob(path)) for start in starts))


class Paths(unittest.TestCase):
    def test_named_paths_exist(self):
        files = [*ROOT.glob("[A-Z]*"), *(f for top in FOLDERS for f in (ROOT / top).rglob("*"))]
        missing = [
            f"{file.relative_to(ROOT)}: {path}"
            for file in files
            if file.suffix in COMMENTS and file.is_file()
            for path in missing_paths(file, file.read_text(errors="replace"))
        ]
        self.assertFalse(missing, "\n".join(["", *missing]))

    def test_a_stale_path_is_found(self):
        text = 'open("vm/a.h"); // See vm/vm.h, passes/batch/ and vm/gone.c.\n'
        self.assertEqual(missing_paths(ROOT / "vm/run.c", text), ["vm/gone.c"])
