"""The commands and flags of `baton`, and its exit statuses."""

import json
import os
import subprocess

from support import BATON, EXECUTORS, IS_SANITIZED, CommandTest

FOREVER = "def @spin(%n: int32) -> int32 {\n  @spin(%n + 1)\n}\ndef @main() { @spin(0) }"


class Usage(CommandTest):
    def test_every_command_has_help(self):
        overview = self.baton("--help")
        for command in ("run", "check", "print", "bench", "ops"):
            self.assertIn(f"\n  {command} ", overview)
            self.assertIn(f"usage: baton {command}", self.baton(command, "--help"))

    def test_wrong_usage_exits_with_2(self):
        for words, message in [
            ("chekc main.relay", "did you mean check?"),
            ("main.relay", "baton run main.relay"),
            ("run", "FILE is missing"),
            ("run a b", "one FILE"),
            ("run a --ouptut o.npz", "did you mean --output?"),
            ("run a --output o.txt", ".npz"),
            ("run a --jit sometimes", "auto|always|never"),
            ("run a --threads 0", "whole number"),
            ("run a --threads 1.5", "whole number"),
            ("run a --timeout", "needs SECONDS"),
            ("run a --input x", "NAME=VALUE"),
            ("run a --output o.npz --format json", "only one"),
            ("check a --inputs i.npz", "no flag"),
            ("print a --after nothing", "no pass"),
        ]:
            with self.subTest(words):
                self.assertIn(message, self.baton(*words.split(), status=2))


class Run(CommandTest):
    def test_standard_input(self):
        self.assertEqual(self.baton("run", "-", input="1 + 2"), "3\n")

    def test_missing_file(self):
        self.assertIn("absent.relay", self.baton("run", "absent.relay", status=1))

    def test_entry(self):
        program = "def @first() { 1 }\ndef @second() { 2 }"
        self.assertEqual(self.run_main(program, "--entry", "@second"), "2\n")
        self.assertIn("did you mean @first?", self.run_main(program, "--entry=frist", status=1))

    def test_expression_sees_the_programs_names(self):
        program = "type Box { Box(int32) }\ndef @two() { 2 }\ndef @main(%b: Box) { %b }"
        self.assertEqual(self.run_main(program, "--input", "b=Box(@two())"), "Box(2)\n")

    def test_faulty_inputs(self):
        for parameter, inputs, message in [
            ("%x: float32", ["x=1"], "%x is int32, but float32 is expected"),
            ("%x: float32", ["x=1f", "x=2f"], "given twice"),
            ("%rate: float32", ["rtae=1f"], "did you mean rate?"),
            ("%x: float32", [], "no value is given for %x"),
            (", ".join(f"%w{i}: float32" for i in range(30)), [], "30 parameters have no value"),
            ("%f: fn () -> int32", ["f=(fn () { 1 }, 2).0"], "holds a function"),
        ]:
            with self.subTest(message):
                flags = [f"--input={text}" for text in inputs]
                self.assertIn(message, self.run_main(f"fn ({parameter}) {{ 0 }}", *flags, status=1))

    def test_warning_leaves_the_result_alone(self):
        self.assertEqual(self.run_main("match (Some(1)) { _ => 1, None => 2 }"), "1\n")
        self.assertIn("main.relay:1:27: warning: no value reaches this arm", self.result.stderr)

    def test_timeout_names_the_line(self):
        for mode in EXECUTORS:
            message = self.run_main(FOREVER, mode, "--timeout=1", "--output=out.npz", status=1)
            self.assertRegex(message, r"^main.relay:\d+:\d+: error: .*--timeout")
            self.assertEqual(os.listdir(self.folder), ["main.relay"])

    def test_max_memory(self):
        if IS_SANITIZED:
            self.skipTest("this build has no collector")
        program = "let %grow = fn (%xs) { %grow(Cons(1, %xs)) };\n@length(%grow(Nil)) + 1"
        self.assertIn("out of memory", self.run_main(program, "--max-memory=32M", status=1))

    def test_full_disk(self):
        with open("/dev/full", "w") as full:
            result = subprocess.run(
                [BATON, "run", "-"], input=b"1", stdout=full, stderr=subprocess.PIPE
            )
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"cannot write to standard output", result.stderr)

    def test_cold_code_loads_no_llvm(self):
        loader = os.environ | {"LD_DEBUG": "files"}
        for mode, is_loaded in (("auto", False), ("always", True)):
            flags = ["--jit", mode, "--input", "x=[1f, 2f]"]
            program = "fn (%x: Tensor[(2), float32]) { tanh(%x) * %x }"
            self.baton("run", "main.relay", *flags, program=program, env=loader)
            self.assertEqual("libLLVM" in self.result.stderr, is_loaded)


class Others(CommandTest):
    def test_check_lists_the_files_definitions_alone(self):
        program = "def @b(%xs: List[int32]) { @rev(%xs) }\ndef @a() { 1 }"
        self.assertEqual(
            self.baton("check", "main.relay", program=program),
            "@b: fn (List[int32]) -> List[int32]\n@a: fn () -> int32\n",
        )

    def test_print_leaves_the_prelude_out(self):
        program = "type Option[A] { Some(A), None }\ndef @main() { @id(Some(1)) }"
        self.assertNotIn("Option", self.baton("print", "main.relay", program=program))

    def test_bench_reports_its_figures(self):
        flags = ["--seconds", "0.05", "--json"]
        report = json.loads(self.baton("bench", "main.relay", *flags, program="1 + 2"))
        self.assertEqual(set(report), {"median_us", "min_us", "calls", "compile_ms"})
        self.assertLessEqual(report["min_us"], report["median_us"])
        self.assertGreater(report["calls"], 0)

    def test_ops(self):
        counts = self.baton("ops", "main.relay", program="tanh(1f) + tanh(2f)")
        self.assertEqual(counts.split(), ["2", "tanh", "1", "add"])
        self.assertIn("nn.dense(", self.baton("ops"))
