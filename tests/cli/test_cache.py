"""The disk cache of compiled kernels."""

import os
import subprocess

from support import BATON, CommandTest

PROGRAM = "fn (%x: Tensor[(3), int32]) { %x * %x + SHIFT }"
FLAGS = ["run", "main.relay", "--jit", "always", "--input", "x=[1, 2, 3]"]


class Cache(CommandTest):
    def setUp(self):
        super().setUp()
        self.cache = self.folder / "cache"
        self.env = os.environ | {"BATON_CACHE": str(self.cache)}

    def check(self, *flags, shift=1):
        program = PROGRAM.replace("SHIFT", str(shift))
        output = self.baton(*FLAGS, *flags, program=program, env=self.env)
        self.assertEqual(output.replace(" ", ""), f"[{1 + shift},{4 + shift},{9 + shift}]\n")
        self.assertEqual(self.result.stderr, "")

    def files(self):
        """A file that is written again gets a new inode."""
        return {(path.name, path.stat().st_ino) for path in self.cache.iterdir()}

    def test_second_run_compiles_nothing(self):
        self.check()
        first = self.files()
        self.assertEqual(len(first), 1)
        self.check()
        self.assertEqual(self.files(), first)

    def test_other_code_has_another_key(self):
        self.check()
        first = self.files()
        self.check(shift=2)
        self.assertNotEqual(self.files(), first)

    def test_other_cpu_has_another_key(self):
        self.check()
        first = self.files()
        self.check(
            "--target", f"llvm -mcpu={'x86-64' if os.uname().machine == 'x86_64' else 'generic'}"
        )
        self.assertNotEqual(self.files(), first)

    def test_damage_is_repaired(self):
        self.check()
        [path] = self.cache.iterdir()
        whole = path.read_bytes()
        flipped = whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]
        for damaged in (b"", whole[:9], whole[:-1], whole + b"x", flipped):
            path.write_bytes(damaged)
            self.check()
            self.assertEqual(path.read_bytes(), whole)

    def test_runs_at_the_same_time(self):
        (self.folder / "main.relay").write_text(PROGRAM.replace("SHIFT", "0"))
        options = {"cwd": self.folder, "env": self.env, "stdout": subprocess.PIPE}
        for run in [subprocess.Popen([BATON, *FLAGS], **options) for _ in range(6)]:
            self.assertEqual(run.communicate()[0], b"[1, 4, 9]\n")
        self.assertEqual(len(self.files()), 1)

    def test_folder_that_others_can_write_is_not_used(self):
        self.cache.mkdir()
        self.cache.chmod(0o777)
        self.check()
        self.assertEqual(self.files(), set())

    def test_folder_that_cannot_be_made(self):
        self.cache.write_text("a file")
        self.check()

    def test_default_folder(self):
        del self.env["BATON_CACHE"]
        self.env["XDG_CACHE_HOME"] = str(self.cache)
        self.check()
        self.assertEqual(len(list(self.cache.glob("baton/*.kernel"))), 1)
