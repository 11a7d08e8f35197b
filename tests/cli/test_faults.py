"""When memory, the disk or a pipe gives out, or the process is killed."""

import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from support import BATON, ROOT, CommandTest, safetensors_bytes

STRESS = BATON.with_name("baton-stress")

PROGRAM = """
type Shape { Dot, Pair(Shape, Shape) }
def @count(%s: Shape) -> int32 { match (%s) { Dot => 1, Pair(%a, %b) => @count(%a) + @count(%b) } }
def @main(%xs: Tensor[(?, 1, 2), float32], %w: Tensor[(2, 2), float32]) {
  let %step = fn (%h, %x) { let %next = tanh(nn.dense(%x, %w) + nn.dense(%h, %w)); (%next, %next) };
  let %count = @count(Pair(Dot, Pair(Dot, Dot)));
  (@scan(%step, [[0f, 0f]], %xs).1, @map(fn (%n) { %n + %count }, Cons(1, Nil)))
}
"""
DATA = "--inputs xs.npz --params w.safetensors"
SESSION = "let %a = [1f, 2f];\ndef @f(%x: int32) { %x + 1 }\n@f(2)\n%a * %a\n:save saved.relay\n"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Faults(CommandTest):
    def setUp(self):
        super().setUp()
        (self.folder / "main.relay").write_text(PROGRAM)
        (self.folder / "wrong.relay").write_text("def @f() { 1 + }\ndef @main() { 1 + 2f }")
        np.savez_compressed(self.folder / "xs.npz", xs=np.ones((5, 1, 2), "float32"))
        weights = safetensors_bytes({"w": np.eye(2, dtype="float32")})
        (self.folder / "w.safetensors").write_bytes(weights)
        shutil.copy(ROOT / "tests/tensorflow/masked_gru.onnx", self.folder / "gru.onnx")

    def stress(self, order, command):
        """Runs in a copy of the folder, and gives the outcome and the files that are new."""
        with tempfile.TemporaryDirectory() as parent:
            folder = shutil.copytree(self.folder, Path(parent, "copy"))
            result = subprocess.run(
                [STRESS, *command.split()],
                cwd=folder,
                env=os.environ | {"BATON_STRESS": order, "TMPDIR": parent},
                input=SESSION,
                capture_output=True,
                text=True,
                timeout=30,
            )
            made = {k: v for k, v in contents(folder).items() if not (self.folder / k).exists()}
            return result, made

    def at_each_site(self, commands, orders, judge):
        """A site is a call chain that allocates. It is tried in the first command that has it."""
        seen = set()
        for command in commands:
            listing = self.stress("list", command)[0].stderr
            sites = dict(re.findall(r"^site (\w+) (\d+)$", listing, re.M))
            trials = [
                f"{orders[index % len(orders)]} {number}"
                for index, (chain, number) in enumerate(sites.items())
                if chain not in seen
            ]
            seen |= sites.keys()
            self.assertGreater(len(trials), 5, command)
            normal = self.stress("", command)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                outcomes = pool.map(self.stress, trials, [command] * len(trials))
                for order, outcome in zip(trials, outcomes, strict=True):
                    with self.subTest(command=command, order=order):
                        judge(normal, outcome)

    def judge_shortage(self, normal, outcome):
        result, made = outcome
        if "out of memory" in result.stderr:
            self.assertEqual(result.returncode, 1, result.stderr)
            self.assertLessEqual(made.keys(), normal[1].keys())
        else:
            self.assertEqual(result.returncode, normal[0].returncode, result.stderr)
            self.assertEqual(result.stdout, normal[0].stdout)
            self.assertEqual(made.keys(), normal[1].keys())

    def test_memory_runs_out_anywhere(self):
        self.baton("compile", "main.relay", "-o", "main.bvm")
        commands = [
            f"run main.relay {DATA} --jit never --output out.npz",
            f"run main.relay {DATA} --executor interp",
            "check wrong.relay",
            "print gru.onnx",
            "compile main.relay -o out.bvm",
            f"run main.bvm {DATA} --jit never --format json",
            "repl --jit never",
            f"run main.relay {DATA} --jit always",
        ]
        self.at_each_site(commands, ["fail", "exhaust"], self.judge_shortage)

    def test_a_kill_leaves_no_file_or_a_whole_one(self):
        def judge(normal, outcome):
            self.assertEqual(outcome[0].returncode, -signal.SIGKILL)
            self.assertIn(outcome[1], ({}, normal[1]))

        (self.folder / "main.relay").write_text("def @main(%x: Tensor[(4), float32]) { %x * %x }")
        commands = ["compile main.relay -o out.bvm", "compile main.relay -o out.so --threads 1"]
        self.at_each_site(commands, ["kill"], judge)

    def test_a_full_disk_leaves_the_old_file(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        commands = [
            "compile main.relay -o out.bvm",
            "compile main.relay -o out.so",
            f"run main.relay {DATA} --output out.npz",
            f"profile main.relay {DATA} --trace out.json",
            "print gru.onnx --save-params out.safetensors",
        ]
        for command in commands:
            with self.subTest(command):
                (self.folder / command.split()[-1]).write_text("old")
                before = contents(self.folder)
                message = self.baton(*command.split(), status=1, preexec_fn=limit)
                self.assertIn("cannot write", message)
                self.assertEqual(contents(self.folder), before)

    def test_a_full_disk_does_without_the_cache(self):
        flags = ["run", "main.relay", *DATA.split(), "--jit", "always"]
        cached = self.baton(
            *flags,
            env=os.environ | {"BATON_CACHE": "cache"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
        self.assertEqual(cached, self.baton(*flags))
        self.assertEqual(contents(self.folder / "cache"), {})

    def test_a_closed_pipe(self):
        for command in (f"run main.relay {DATA}", "repl", "--help", "run --help"):
            reader, writer = os.pipe()
            os.close(reader)
            with self.subTest(command), open(writer, "w") as closed:
                result = subprocess.run(
                    [BATON, *command.split()],
                    cwd=self.folder,
                    input=SESSION,
                    stdout=closed,
                    stderr=subprocess.PIPE,
                    text=True,
                    timeout=60,
                )
                self.assertEqual((result.returncode, result.stderr), (141, ""))
                self.assertFalse((self.folder / "saved.relay").exists())
