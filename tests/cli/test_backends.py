"""`--backend`, with the tutorial plug-in and with some that misbehave."""

import json
import os
import subprocess

from support import ROOT, CommandTest

PROGRAM = """\
def @step(%n: int32, %h: Tensor[(?), float32]) -> Tensor[(?), float32] {
  if (%n == 0) { %h } else {
    let %a = %h * %h + %h;
    @step(%n - 1, %a - tanh(%a))
  }
}
def @main(%x: Tensor[(?), float32]) { @step(6, %x) }
"""
CALL = ("--input", "x=[0.5f, -1.5f, 0.9f]")
PARTITIONS = [("partition: multiply, add", 6), ("partition: subtract", 6)]

# Takes `multiply`, answers as SET_UP and RUN say, and tells of every call of its functions.
STUBBORN = """\
#include <baton_backend.h>
#include <stdio.h>
static bool accepts(void *, const char *) { return fputs("asked\\n", stderr) >= 0; }
static baton_status set_up(void *, const baton_subgraph *, void **, char *message) {
    snprintf(message, BATON_MESSAGE_SIZE, "no device");
    return SET_UP;
}
static baton_status run(void *, const baton_operands *, char *) { return RUN; }
static void release(void *) { fputs("released\\n", stderr); }
static const char *const operators[] = {"multiply", NULL};
const baton_backend baton_plugin = {VERSION, "stubborn", operators, NULL, NULL,
                                    accepts, set_up, run, release};
"""


class Backends(CommandTest):
    def setUp(self):
        super().setUp()
        flags = "--executor", "interp", "--format", "json"
        self.expected = json.loads(self.baton("run", "main.relay", *CALL, *flags, program=PROGRAM))

    def build(self, name, source, *flags):
        command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-idirafter", ROOT / "runtime"]
        subprocess.run([*command, source, *flags, "-o", name], cwd=self.folder, check=True)
        return "--backend", name

    def tutorial(self):
        return self.build("tutorial.so", ROOT / "examples/backend/tutorial.c", "-ljansson")

    def stubborn(self, set_up="BATON_DONE", run="BATON_FAILED", version="BATON_BACKEND_VERSION"):
        (self.folder / "stubborn.c").write_text(STUBBORN)
        macros = f"-DSET_UP={set_up}", f"-DRUN={run}", f"-DVERSION={version}"
        return self.build("stubborn.so", "stubborn.c", "-std=c2x", *macros)

    def profile(self, file, *flags):
        return json.loads(self.baton("profile", file, *CALL, "--json", *flags))

    def ran_by(self, runner, file, *flags):
        kernels = self.profile(file, *flags)["kernels"]
        return sorted((k["name"], k["calls"]) for k in kernels if k["ran_by"] == runner)

    def assert_right(self, file, *flags):
        got = json.loads(self.baton("run", file, *CALL, "--format", "json", *flags))
        for found, expected in zip(got, self.expected, strict=True):
            self.assertAlmostEqual(found, expected, delta=1e-4 * (1 + abs(expected)))

    def test_a_cycle_splits_the_body_of_a_loop(self):
        backend = self.tutorial()
        for mode in ("never", "auto", "always"):
            self.assert_right("main.relay", *backend, "--jit", mode)
        self.assertEqual(self.ran_by("tutorial", "main.relay", *backend), PARTITIONS)
        (loop,) = self.profile("main.relay", *backend, "--jit", "always")["loops"]
        self.assertEqual(loop["reason"], "the VM hands this to the backend tutorial")
        self.assertEqual((loop["reason_line"], loop["native_turns"]), (3, 0))
        self.assertIn("median", self.baton("bench", "main.relay", *CALL, *backend, "--seconds=.01"))

    def test_print(self):
        backend = self.tutorial()
        for view, mark in [
            ((), 'Compiler="tutorial"'),
            (("--types",), 'Compiler="tutorial"'),
            (("--after", "fuse"), 'Compiler="tutorial"'),
            (("--bytecode",), " on tutorial"),
            (("--dot",), "backend tutorial"),
            (("--llvm", *CALL), "partition for tutorial"),
        ]:
            self.assertEqual(self.baton("print", "main.relay", *backend, *view).count(mark), 2)

    def test_partitions_survive_compiling(self):
        backend = self.tutorial()
        for file in ("main.bvm", "main.so"):
            self.baton("compile", "main.relay", *backend, "-o", file)
            self.assertEqual(self.ran_by("tutorial", file, *backend), PARTITIONS)
            self.assert_right(file, *backend)
            self.assertEqual(self.result.stderr, "")
            self.assertEqual(self.baton("print", file, *backend).count('Compiler="tutorial"'), 2)
            (self.folder / "printed.relay").write_text(self.baton("print", file))
            self.assert_right("printed.relay")
            self.assert_right(file)
            self.assertIn("was compiled for the backend tutorial", self.result.stderr)
        (loop,) = self.profile("main.bvm", "--jit", "always")["loops"]
        self.assertGreater(loop["native_turns"], 0)

    def test_a_compiled_file_takes_any_backend(self):
        backend = self.tutorial()
        self.baton("compile", "main.relay", "-o", "main.bvm")
        self.assertEqual(self.ran_by("tutorial", "main.bvm", *backend), PARTITIONS)

    def test_a_backend_that_would_do_nothing_gets_a_warning(self):
        backend = self.tutorial()
        old = ROOT / "tests/compiled/version-1.bvm"
        self.baton("run", old, *backend)
        self.assertIn("has no partitions for the backend tutorial", self.result.stderr)
        self.assert_right("main.relay", *backend, "--executor", "interp")
        self.assertIn("uses no backend", self.result.stderr)

    def test_the_tutorial_refuses_to_broadcast(self):
        program = "def @main(%x: Tensor[(?), float32], %y: Tensor[(?), float32]) { %x + %y }"
        words = "run", "main.relay", *self.tutorial(), "--format=json", "--input", "x=[1f, 2f]"
        self.assertEqual(json.loads(self.baton(*words, "--input=y=[3f]", program=program)), [4, 5])
        errors = self.baton(*words, "--input=y=[1f, 2f, 3f]", status=1)
        self.assertRegex(errors, r"^main.relay:1:\d+: error: add: ")

    def test_a_refusal_falls_back_to_native_code(self):
        for answers in [{"set_up": "BATON_REFUSED"}, {"run": "BATON_REFUSED"}]:
            flags = *self.stubborn(**answers), "--jit", "always"
            self.assert_right("main.relay", *flags)
            self.assertIn(("fused: multiply", 6), self.ran_by("LLVM", "main.relay", *flags))

    def test_a_failure_has_the_name_and_the_line(self):
        errors = self.baton("run", "main.relay", *CALL, *self.stubborn("BATON_FAILED"), status=1)
        self.assertRegex(
            errors, r"main.relay:3:\d+: error: the backend stubborn failed to set up: no"
        )
        errors = self.baton("run", "main.relay", *CALL, *self.stubborn(), status=1)
        self.assertRegex(errors, r"main.relay:3:\d+: error: the backend stubborn failed\n")

    def test_a_missing_input_comes_before_the_backend(self):
        errors = self.baton("run", "main.relay", *self.stubborn(), status=1)
        self.assertIn("no value is given for %x", errors)
        self.assertNotIn("asked", errors)

    def test_the_first_backend_chooses_first(self):
        flags = *self.stubborn(run="BATON_REFUSED"), *self.tutorial()
        expected = [("partition: add", 6), ("partition: subtract", 6)]
        self.assertEqual(self.ran_by("tutorial", "main.relay", *flags), expected)

    def test_a_state_is_released(self):
        backend = self.stubborn(run="BATON_REFUSED")
        self.assert_right("main.relay", *backend)
        self.assertEqual(self.result.stderr.count("released"), 1)
        self.baton("repl", *backend, input="let %x = [1f, 2f];\n%x * %x\n%x * (%x + %x)\n")
        self.assertEqual(self.result.stderr.count("released"), 2)

    def test_files_that_are_no_plug_ins(self):
        (self.folder / "empty.c").write_text("int nothing;")
        for backend, words in [
            (("--backend", "missing.so"), "cannot load the backend missing.so"),
            (("--backend", "main.relay"), "cannot load the backend main.relay"),
            (self.build("empty.so", "empty.c"), "does not define baton_plugin"),
            (self.stubborn(version="2"), "stubborn.so is built for version 2"),
        ]:
            self.assertIn(words, self.baton("run", "main.relay", *CALL, *backend, status=1))
            self.assertIn(words, self.baton("repl", *backend, input="", status=1))

    def test_a_long_chain_with_side_branches_is_one_partition(self):
        steps = "let %y = sin(%y); let %x = %x + %y; let %s = cos(%x) / %s;\n" * 3000
        kind = "Tensor[(2), float32]"
        program = f"def @main(%x: {kind}, %y: {kind}, %s: {kind}) {{ {steps} %s }}"
        text = self.baton("print", "main.relay", *self.tutorial(), program=program)
        self.assertEqual(text.count("Compiler="), 1)
