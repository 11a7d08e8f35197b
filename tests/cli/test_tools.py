"""Seeing inside a program: profiles, listings, drawings, unknown sizes, NaNs and calls."""

import json
import os
import re
import subprocess

from support import ROOT, CommandTest

CELL = """def @cell(%h: Tensor[(1, 8), float32], %w: Tensor[(8, 8), float32]) {
  let %z = nn.dense(%h, %w);
  tanh(%z) * 0.5f
}
def @go(%n: int32, %h: Tensor[(1, 8), float32], %w: Tensor[(8, 8), float32]) {
  if (%n == 0) { %h } else { @go(%n - 1, @cell(%h, %w), %w) }
}
def @main(%n: int32, %w: Tensor[(8, 8), float32]) { @go(%n, ones(shape=[1, 8]), %w) }
"""
CELL_INPUTS = ["--input", "n=50", "--input", "w=ones(shape=[8, 8])"]


class Profile(CommandTest):
    def profile(self, program, *flags):
        return json.loads(self.baton("profile", "main.relay", "--json", *flags, program=program))

    def test_who_runs_without_the_jit(self):
        for flag, runner in (("--jit=never", "stock"), ("--executor=interp", "reference")):
            profile = self.profile(CELL, *CELL_INPUTS, flag)
            (dense,) = (k for k in profile["kernels"] if "nn.dense" in k["operators"])
            self.assertEqual((dense["calls"], dense["ran_by"]), (50, runner))
            self.assertEqual((dense["lines"][0], dense["shapes"]), (2, ["(1, 8)", "(8, 8)"]))
            parts = profile["rest_us"] + sum(kernel["time_us"] for kernel in profile["kernels"])
            self.assertAlmostEqual(parts, profile["total_us"], delta=0.1)

    def test_a_whole_loop_is_a_kernel(self):
        profile = self.profile(CELL, *CELL_INPUTS, "--jit", "always")
        (kernel,) = (k for k in profile["kernels"] if k["name"].startswith("whole loop"))
        self.assertEqual((kernel["ran_by"], kernel["lines"]), ("LLVM", [2, 3, 6]))
        (loop,) = profile["loops"]
        self.assertEqual((loop["native_turns"] + loop["vm_turns"], loop["reason"]), (51, None))
        self.assertGreater(loop["native_turns"], 40)

    def test_hot_code_goes_on_without_a_code_generator(self):
        program = """def @main() {
          sum(@iterate(fn (%x) { %x * 0.5f + 1f }, 200000)(zeros(shape=[16])))
        }"""
        options = {"program": program, "env": os.environ | {"BATON_CODEGEN": "/nonexistent"}}
        self.assertEqual(self.baton("run", "main.relay", **options), "32.0\n")
        self.assertIn(
            "cannot load the code generator", self.baton("profile", "main.relay", **options)
        )
        profile = json.loads(self.baton("profile", "main.relay", "--json", **options))
        self.assertIn("/nonexistent", profile["jit_failure"])
        self.assertEqual(profile["loops"][0]["reason"], "there is no code generator")
        self.baton("run", "main.relay", "--jit=always", status=1, **options)

    def test_a_loop_that_stays_in_the_vm_is_explained(self):
        program = """def @main(%n: int32, %x: Tensor[(?), float32]) {
              if (%n == 0) { %x } else {
                @main(%n - 1, concatenate(([1f], %x))) } }"""
        flags = ["--input", "n=20", "--input", "x=[1f]", "--jit", "always"]
        profile = self.profile(program, *flags)
        (loop,) = profile["loops"]
        self.assertEqual(loop["native_turns"], 0)
        self.assertIn("(1..20)", [s for kernel in profile["kernels"] for s in kernel["shapes"]])
        table = self.baton("profile", "main.relay", *flags)
        self.assertIn("0 of 21 iterations", table)
        self.assertIn(loop["reason"], table)

    def test_a_write_that_copies_is_named_with_the_reader_of_the_old_value(self):
        program = """def @main(%n: int32, %x: Tensor[(?), float32], %total: float32) {
              if (%n == 0) { (%x, %total) } else {
                let %next = %x with [%n] = %total;
                let %sum = sum(OLD * %next);
                @main(%n - 1, %next, %sum) } }"""
        flags = ["--input", "n=20", "--input", "x=ones(shape=[5000])", "--input", "total=0f"]
        profile = self.profile(program.replace("OLD", "%x"), *flags)
        self.assertEqual(profile["copies"], [{"line": 3, "reader_line": 4}])
        table = self.baton("profile", "main.relay", *flags)
        self.assertIn("main.relay:4:35: the old value is still read", table)
        for harmless in ("%next", "%x[%n]"):
            self.assertEqual(self.profile(program.replace("OLD", harmless), *flags)["copies"], [])

    def test_a_whole_recursion_counts_its_calls(self):
        program = """def @main(%n: int32) -> int32 {
              if (%n < 2) { %n } else { @main(%n - 1) + @main(%n - 2) } }"""
        profile = self.profile(program, "--input", "n=10", "--jit", "always")
        self.assertEqual(profile["kernels"][0]["name"].partition(":")[0], "whole recursion")
        (loop,) = profile["loops"]
        self.assertEqual((loop["native_turns"], loop["vm_turns"]), (177, 0))

    def test_the_trace_is_bounded(self):
        flags = ["--input", "n=120000", *CELL_INPUTS[2:], "--jit", "never", "--trace", "trace.json"]
        self.baton("profile", "main.relay", *flags, program=CELL)
        whole, *events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual((len(events), whole["args"]["events_left_out"]), (100000, 20000))
        self.assertEqual(events[0]["name"], "fused: nn.dense, tanh, multiply")
        self.assertLessEqual(events[-1]["ts"] + events[-1]["dur"], whole["dur"])

    def test_a_fault_leaves_no_trace_file(self):
        self.baton("profile", "main.relay", "--trace", "trace.json", program="1 / 0", status=1)
        self.assertFalse((self.folder / "trace.json").exists())


class Listings(CommandTest):
    OPEN = "def @main(%x: Tensor[(?, 8), float32]) {\n  tanh(%x) * %x\n}"

    def test_kernels_are_labelled(self):
        ir = self.baton("print", "main.relay", "--llvm", program=CELL)
        self.assertIn("; main.relay:2-3: fused: nn.dense, tanh, multiply\n", ir)
        self.assertIn("define ", ir)
        assembly = self.baton("print", "main.relay", "--asm")
        self.assertIn("# main.relay:2-3: fused: nn.dense, tanh, multiply\n", assembly)
        self.assertIn("kernel_0:", assembly)

    def test_a_call_shows_its_whole_loops(self):
        ir = self.baton("print", "main.relay", "--llvm", *CELL_INPUTS, program=CELL)
        self.assertIn("; main.relay:2-3,6: whole loop: nn.dense", ir)

    def test_an_unknown_size_gets_a_stand_in(self):
        ir = self.baton("print", "main.relay", "--llvm", program=self.OPEN)
        self.assertRegex(ir, r"planned with \d+ for each \?")
        self.assertEqual(ir.count("define "), 1)
        given = self.baton("print", "main.relay", "--llvm", "--input", "x=ones(shape=[3, 8])")
        self.assertNotIn("planned with", given)

    def test_an_unknown_size_that_must_agree_with_a_known_one(self):
        program = "fn (%x: Tensor[(1, ?), float32]) { tanh(nn.dense(%x, ones(shape=[4, 7]))) }"
        self.assertIn(
            "planned with 7", self.baton("print", "main.relay", "--llvm", program=program)
        )

    def test_flags_that_do_not_go_together(self):
        for flags in (["--llvm", "--dot"], ["--asm", "--after", "fuse"], ["--input", "n=1"]):
            self.baton("print", "main.relay", *flags, program=CELL, status=2)


class Types(CommandTest):
    def test_annotated_text_has_the_same_types(self):
        folders = ("closures", "gradual", "match", "types")
        paths = [p for f in folders for p in (ROOT / "tests/scripts" / f).glob("*.relay")]
        paths = [path for path in paths if "expect error" not in path.read_text()]
        self.assertGreater(len(paths), 20)
        for path in paths:
            with self.subTest(path.name):
                text = self.baton("print", path, "--types")
                self.assertEqual(self.baton("check", "-", input=text), self.baton("check", path))

    def test_every_binding_is_annotated(self):
        program = """def @first(%xs) { match? (%xs) { Cons(%x, _) => %x } }
            def @main() { let %f = fn (%v) { sum(%v) }; let %s = %f([1f, 2f]); %s }"""
        text = self.baton("print", "main.relay", "--types", program=program)
        for part in (
            "def @first[A](%xs: List[A]) -> A",
            "Cons(%x: A, _)",
            "fn (%v: Tensor[(2), float32]) -> float32",
            "let %s: float32",
        ):
            self.assertIn(part, text)

    def test_after_a_pass(self):
        text = self.baton("print", "main.relay", "--types", "--after", "hoist", program=CELL)
        self.assertIn("let %z: Tensor[(1, 8), float32] = nn.dense", text)


class Drawings(CommandTest):
    def layout(self, program):
        text = self.baton("print", "main.relay", "--dot", program=program)
        drawn = subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, text=True)
        self.assertEqual((drawn.returncode, drawn.stderr), (0, ""))
        return json.loads(drawn.stdout)["objects"]

    def test_a_kernel_lies_inside_its_loop(self):
        objects = self.layout(CELL)
        (loop,) = (o for o in objects if o["label"].startswith("loop"))
        (kernel,) = (o for o in objects if o["label"] == "kernel, main.relay:2-3")
        self.assertLess(set(kernel["nodes"]), set(loop["nodes"]))
        self.assertIn("nn.dense", objects[kernel["nodes"][0]]["label"])

    def test_names_are_escaped(self):
        name = r'%"a\"]; b -> c [\\N &lt;"'
        objects = self.layout(f"def @main({name}: float32) {{ exp({name}) }}")
        texts = [step.get("text") for o in objects for step in o.get("_ldraw_", [])]
        self.assertIn(name, texts)


class Unknowns(CommandTest):
    def test_origins(self):
        program = """def @main(%x: Tensor[(?, 4), float32], %n: int32,
                       %any: Tensor[?, float32]) {
              let %same = tanh(%x + %x) * %x;
              let %range = arange(0, %n, 1, dtype="int32");
              let %pass = fn (%p) { %p };
              let %joined = (%pass([1]),
                             %pass([1, 2]));
              let %ranked = %any + 1f;
              let %stacked = @stack(Cons([1f], Nil));
              let %part = match? (@tensor_array_stack_float32(Nil)) {
                tensor1_float32(%t) => %t };
              %range }"""
        report = self.baton("check", "main.relay", "--unknowns", program=program)
        origins = {
            holder: (int(line), cause)
            for line, cause, holders in re.findall(r":(\d+):\d+: a \? (\w+ \w+).*\n +(.*)", report)
            for holder in holders.split(", ")
        }
        expected = {
            "axis 0 of %same": (1, "is written"),
            "the rank of %ranked": (2, "is written"),
            "axis 0 of @main's result": (4, "is made"),
            "axis 0 of %joined.0": (7, "covers the"),
            "axis 0 of %stacked": (9, "is made"),
            "axis 0 of %part": (11, "is made"),
        }
        self.assertEqual({holder: origins.get(holder) for holder in expected}, expected)


class Debugging(CommandTest):
    def test_the_first_nan_is_found(self):
        program = """def @root(%x: Tensor[(2, 2), float32], %shift: float32) { sqrt(%x - %shift) }
            def @main() { sum(@root([[4f, 3f], [1f, 0f]], 2f)) }"""
        report = self.baton("run", "main.relay", "--check-nan", program=program, status=1)
        self.assertIn("main.relay:1:59: error: sqrt makes a NaN at [1, 0] from -1.0\n", report)
        self.assertIn("@root was called with %shift = 2.0", report)

    def test_a_nan_that_is_passed_on_is_not_made(self):
        program = "@stack(Cons(exp([nanf, 0f]), Nil))"
        self.assertIn("nan", self.baton("run", "main.relay", "--check-nan", program=program))

    def calls(self, program):
        self.baton("run", "main.relay", "--trace-calls", program=program)
        return self.result.stderr.splitlines()

    def test_calls_through_the_prelude_and_tail_calls(self):
        program = """def @down(%n: int32) { if (%n == 0) { [1f] } else { @down(%n - 1) } }
            def @main() { @map(@down, Cons(1, Nil)) }"""
        expected = [
            "-> @main()",
            "  -> @down(%n = 1)",
            "  => @down(%n = 0)",
            "  <- @down = Tensor[(1), float32]",
            "<- @main = <list of 1>",
        ]
        self.assertEqual(self.calls(program), expected)

    def test_deep_calls_keep_their_lines_short(self):
        program = "let %f = fn (%n: int32) { if (%n == 0) { 0 } else { 1 + %f(%n - 1) } }; %f(999)"
        lines = self.calls(program)
        self.assertEqual(lines[1000].strip(), "[1000] -> %f(%n = 0)")
        self.assertLess(max(map(len, lines)), 100)
