"""The installed package and command, outside the checkout; and the manual's examples."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from importlib import metadata
from pathlib import Path

import baton

ROOT = Path(__file__).resolve().parents[3]
COMMAND = Path(sys.executable).with_name("baton")
PROGRAM = "def @main(%x: Tensor[(?), float32]) { tanh(%x) + %x }"


class Installed(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_there(self, *command, status=0, **options):
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **options)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout

    def test_metadata(self):
        self.assertEqual(metadata.version("baton"), baton.__version__)
        self.assertEqual([r for r in metadata.requires("baton") if ";" not in r], ["numpy>=1.24"])
        self.assertLessEqual({"py.typed", "_native.pyi"}, {f.name for f in metadata.files("baton")})

    def test_the_package_has_native_kernels_of_its_own(self):
        profile = baton.parse(PROGRAM, jit="always").profile([1, 2], format="json")
        self.assertIn("llvm", profile.lower())
        mapped = set(re.findall(r"/\S*baton[^/]*\.so\S*", Path("/proc/self/maps").read_text()))
        self.assertEqual(len(mapped), 2, mapped)
        self.assertTrue(all(Path(path).is_relative_to(sys.prefix) for path in mapped), mapped)

    def test_the_command_has_native_kernels(self):
        flags = ["--jit", "always", "--input", "x=[1f, 2f]", "--json"]
        profile = self.run_there(COMMAND, "profile", "-", *flags, input=PROGRAM)
        self.assertIn("llvm", str(json.loads(profile)).lower())
        self.run_there(COMMAND, "run", "none.relay", status=1)
        self.run_there(COMMAND, "fly", status=2)

    def test_the_command_ends_quietly_on_a_closed_pipe(self):
        reading, writing = os.pipe()
        os.close(reading)
        self.addCleanup(os.close, writing)
        program = Path(baton.__file__).with_name("baton")
        statuses = [
            subprocess.run([c, "ops"], stdout=writing).returncode for c in (COMMAND, program)
        ]
        self.assertEqual(statuses[0], statuses[1])
        self.assertIn(statuses[0], (1, -signal.SIGPIPE))

    def test_the_manual(self):
        """Its `pycon` blocks are one doctest, and each `python` block is a script."""
        page = (ROOT / "docs/python.md").read_text()
        blocks = re.findall(r"^```(pycon|python)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
        session = "\n".join(text for tag, text in blocks if tag == "pycon")
        self.assertGreater(session.count(">>>"), 20)
        (self.folder / "session.txt").write_text(session)
        self.run_there(sys.executable, "-m", "doctest", "-o", "ELLIPSIS", "session.txt")
        for tag, text in blocks:
            if tag == "python":
                (self.folder / "script.py").write_text(text)
                self.run_there(sys.executable, "script.py")
