"""The book's chapter on PyTorch. Its `pycon` blocks are one doctest, beside its named files."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHAPTER = Path(__file__).resolve().parents[3] / "docs/book/07-importing.md"
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Book(unittest.TestCase):
    def test_importing(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        blocks = BLOCK.findall(CHAPTER.read_text())
        for _, name, text in blocks:
            if name:
                (folder / name).write_text(text)
        session = "\n".join(text for tag, _, text in blocks if tag == "pycon")
        self.assertIn("from_torch", session)
        (folder / "session.txt").write_text(session)
        command = [sys.executable, "-m", "doctest", "session.txt"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
