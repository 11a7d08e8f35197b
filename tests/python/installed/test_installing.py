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
        self.assertEqual(len(mapped), 3, mapped)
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
        self.assertEqual(statuses, [128 + signal.SIGPIPE] * 2)

    def test_it_needs_only_what_every_system_has(self):
        everywhere = r"lib(c|m|z|dl|pthread|resolv|gcc_s|stdc\+\+)\.so"
        for name in ("baton", "libbaton.so.0", "baton-llvm.so", "ld.lld"):
            needs = self.run_there("ldd", Path(baton.__file__).with_name(name))
            for library, path in re.findall(r"(\S+) => (\S+)", needs):
                self.assertTrue(re.match(everywhere, library) or path.startswith(sys.prefix), path)
        licences = {file.name for file in metadata.files("baton") if "licenses" in file.parts}
        self.assertLessEqual({"libreadline8.txt", "libgc1.txt", "GPL-3"}, licences)
        self.assertIn("GPL-3.0-or-later", metadata.metadata("baton")["License-Expression"])

    def test_it_writes_a_shared_object_with_its_own_linker(self):
        for target in ("llvm -mtriple=aarch64-linux-gnu", "llvm"):
            words = ["compile", "-", "-o", "f.so", "--target", target]
            self.run_there(COMMAND, *words, input=PROGRAM, env={"PATH": "/nowhere"})
        self.assertEqual(baton.load(self.folder / "f.so")([0]), [0])

    def test_the_host_may_use_libgc_itself(self):
        script = f"""if True:
            import ctypes
            gc = ctypes.CDLL("libgc.so.1", ctypes.RTLD_GLOBAL)
            gc.GC_init()
            import baton
            model = baton.parse({PROGRAM!r}, jit="always")
            for _ in range(100):
                gc.GC_malloc(100000), gc.GC_gcollect()
                total = model([0] * 100000).sum()
            print(total)"""
        self.assertEqual(self.run_there(sys.executable, "-c", script), "0.0\n")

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
