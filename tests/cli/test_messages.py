"""Messages: which errors one run reports, their advice, call traces, JSON and colour."""

import json
import os
import pty
import subprocess

from support import BATON, EXECUTORS, CommandTest


class MessageTest(CommandTest):
    def errors(self, program, *flags, command="check"):
        words = [command, "main.relay", "--error-format", "json", *flags]
        report = self.baton(*words, program=program, status=1)
        return [json.loads(line) for line in report.splitlines()]

    def lines(self, program):
        return [error["line"] for error in self.errors(program)]


class Recovery(MessageTest):
    def test_a_definition_that_does_not_parse_excuses_its_uses(self):
        program = "def @f(%x int32) { 1 }\ndef @main() { @f(1) + @f(1f, 2) }\ndef @g() { @h() }"
        self.assertEqual(self.lines(program), [1, 3])

    def test_a_type_that_does_not_parse_hides_the_one_of_the_prelude(self):
        program = """type Tree { Leaf(int32) Node(Tree, Tree) }
            def @f(%t: Tree) { match (%t) { Leaf(%x) => %x, Node(%a, _) => @f(%a) } }
            def @main() { @f(Node(Leaf(1), Leaf(2))); 1 + 1f }"""
        self.assertEqual(self.lines(program), [1, 3])

    def test_an_error_leaves_other_functions_generic(self):
        program = "def @a() { foo(1) }\ndef @same(%x) { %x }\ndef @b() { (@same(1), @same(1f)) }"
        self.assertEqual(self.lines(program), [1])

    def test_an_unknown_variable_is_reported_once_in_each_definition(self):
        self.assertEqual(self.lines("def @a() { %x +\n%x }\ndef @b() { %x }"), [1, 3])

    def test_characters_that_are_no_tokens_are_skipped(self):
        program = "$\ndef @a() { 1 ` 2 ' }\ndef @b() { 1 + 1f }\ndef @c() { /* def @d() {"
        self.assertEqual(self.lines(program), [1, 2, 3, 4])

    def test_a_nested_definition_starts_no_declaration(self):
        self.assertEqual(self.lines("def @main() {\n  def @f() { 1 }\n  @f()\n}"), [2])

    def test_a_copied_node_with_an_unknown_variable(self):
        self.assertEqual(self.lines("def @a() { %0 = exp(%x); %0 }\ndef @b() { %0 }"), [1])

    def test_many_errors_are_counted(self):
        program = "".join(f"def @f{i}() {{ %x{i} + f{i}x(1) }}\n" for i in range(10000))
        errors = self.errors(program)
        self.assertEqual(len(errors), 101)
        self.assertEqual(errors[-1]["message"], "19900 more errors are not shown")


class Advice(MessageTest):
    def test_habits_from_other_languages(self):
        cases = {
            "%x ** 2f": "power(a, b)",
            "%x ^ 2f": "power(a, b)",
            "True and False": "&&",
            "not True": "spelt !",
            "true": "True?",
            "return %x": "there is no return",
            "x": "%x?",
            "let y = %x; y": "%y?",
            "%x += 1f; %x": "never changes",
            "for %i in range(3) { 1 }": "no loop statements",
            "while (%x < 3f) { 1 }": "no loop statements",
            "lambda %y: %y": "fn (%x)",
            "if (True) { 1 }": "both arms",
            "if (%x) { 1 } else { 2 }": "compare it",
            "if (%m > 0f) { 1 } else { 2 }": "any(...)",
            "%x # half": "//",
            "%m @ %m": "nn.dense",
            "np.tanh(%x)": "did you mean tanh?",
            "torch.relu(%x)": "nn.relu?",
            "@tanh(%x)": "did you mean tanh?",
            "main(%x, %m)": "@main?",
            "cat((%m, %m))": "concatenate?",
            "concatenate([%m, %m])": "round brackets",
            "sum(%m, dim=1)": "axis=None",
            "sum(%m, 1)": "axis=None",
            "%x + 1": "spelt 1f",
            "1f64 * 0.1": "spelt 0.1f64",
            "%x / shape_of(%m)[0]": 'cast(..., dtype="float32")',
            "(%x, %x)[0]": "%pair.0",
            "%m.0": "%x[0]",
            "%m(0)": "%x[0]",
            "@length([1, 2])": "Cons(",
            "let %n: int = 1; %n": "int32?",
            "match (Some(1)) { Some(value) => value, None => 0 }": "%value?",
        }
        for body, advice in cases.items():
            with self.subTest(body):
                heading = "def @main(%x: float32, %m: Tensor[(2, 2), float32])"
                (error,) = self.errors(f"{heading} {{ {body} }}")
                said = [error["message"], *(note["message"] for note in error["notes"])]
                self.assertIn(advice, "\n".join(said))

    def test_a_mismatch_says_where_the_expected_type_comes_from(self):
        (error,) = self.errors("if (True) {\n  (1, 2)\n} else {\n  3\n}")
        self.assertEqual((error["line"], error["notes"][0]["line"]), (4, 2))

    def test_a_wrong_operand_says_which_call_gave_it(self):
        (error,) = self.errors("let %f = fn (%x) { tanh(%x) };\n%f((1f, 2f))")
        (note,) = error["notes"]
        self.assertEqual((error["line"], note["line"]), (1, 2))
        self.assertIn("argument 1 of %f", note["message"])


class LargeMatches(MessageTest):
    """Arm i tests the fields i and n + i, which makes the search exponential."""

    def program(self, keyword, last_arm="", n=24):
        def arm(i):
            return "(" + ", ".join("On" if j % n == i else "_" for j in range(2 * n)) + f") => {i},"

        subject = ", ".join("On" if j % n == 5 else "Off" for j in range(2 * n))
        arms = " ".join(map(arm, range(n)))
        return f"type Bit {{ Off, On }}\n{keyword} (({subject})) {{ {arms} {last_arm} }}"

    def test_a_partial_match_needs_no_search(self):
        self.assertEqual(self.baton("run", "main.relay", program=self.program("match?")), "5\n")

    def test_nor_does_one_with_an_arm_for_everything(self):
        program = self.program("match", "_ => -1")
        self.assertEqual(self.baton("run", "main.relay", program=program), "5\n")
        self.assertEqual(self.result.stderr, "")

    def test_any_other_is_told_how_to_do_without(self):
        (error,) = self.errors(self.program("match"))
        self.assertIn("write match?", error["message"])


class Traces(MessageTest):
    def assert_trace(self, program, expected, *flags):
        for executor in EXECUTORS:
            with self.subTest(executor):
                (error,) = self.errors(program, *flags, executor, command="run")
                rows = [(row["function"], row["line"], row["count"]) for row in error["trace"]]
                self.assertEqual(rows, expected)

    def test_inlined_calls_are_kept_and_the_prelude_is_hidden(self):
        program = """def @part(%n: int32) { 10 / %n }
            def @main(%n: int32) {
              let %step = fn (%x) { @part(%x) + 1 };
              @length(@map(%step, Cons(%n, Nil))) }"""
        rows = [("@part", 1, 1), ("%step", 3, 1), ("@main", 4, 1)]
        self.assert_trace(program, rows, "--input", "n=0")

    def test_a_fault_in_the_prelude_starts_at_its_call(self):
        program = """def @first(%xs: List[int32]) { @hd(%xs) + 1 }
            def @main(%xs: List[int32]) { @first(%xs) + 1 }"""
        self.assert_trace(program, [("@first", 1, 1), ("@main", 2, 1)], "--input", "xs=Nil")

    def test_a_failed_shape_check_has_a_trace(self):
        program = """def @pair(%x: Tensor[(2), int32]) { sum(%x) }
            def @any(%x: Tensor[(?), int32]) { @pair(%x) + 1 }
            def @main(%x: Tensor[(?), int32]) { @any(%x) + 1 }"""
        self.assert_trace(program, [("@any", 2, 1), ("@main", 3, 1)], "--input", "x=[1]")

    def test_mutual_recursion_is_folded(self):
        program = """def @even(%n: int32) -> int32 { if (%n == 0) { 1 / %n }
              else { 1 + @odd(%n - 1) } }
            def @odd(%n: int32) -> int32 { 1 + @even(%n - 1) }
            def @main(%n: int32) { @even(%n) + 1 }"""
        rows = [("@even", 1, 1), ("@odd", 3, 500000), ("@even", 2, 500000), ("@main", 4, 1)]
        self.assert_trace(program, rows, "--input", "n=1000000")

    def test_a_loop_of_tail_calls_is_one_call(self):
        program = """def @go(%n: int32, %sum: int32) -> int32 { @go(%n - 1, %sum + 9 / %n) }
            def @main(%n: int32) { @go(%n, 0) + 1 }"""
        self.assert_trace(program, [("@go", 1, 1), ("@main", 2, 1)], "--input", "n=100")

    def test_a_fault_in_the_entry_has_none(self):
        self.assert_trace("fn (%n: int32) { 1 / %n }", [], "--input", "n=0")

    def test_a_long_trace_shows_its_ends(self):
        program = "def @f0(%n: int32) { 1 / %n }\n"
        program += "".join(f"def @f{i}(%n: int32) {{ @f{i - 1}(%n) + 1 }}\n" for i in range(1, 50))
        flags = ["--entry", "f49", "--input", "n=0"]
        report = self.baton("run", "main.relay", *flags, program=program, status=1)
        self.assertIn("  in @f0 at main.relay:1:24\n  called from @f1 at main.relay:2:22\n", report)
        self.assertIn("  ... 30 more places\n  called from @f40 at", report)
        self.assertTrue(report.endswith("called from @f49 at main.relay:50:23\n"), report)


class Formats(MessageTest):
    def test_json_counts_characters_and_ends_behind_the_place(self):
        (error,) = self.errors("/* é */ tanh(\n  1)")
        place = [error[key] for key in ("file", "line", "column", "end_line", "end_column")]
        self.assertEqual((error["severity"], place), ("error", ["main.relay", 1, 9, 2, 5]))

    def test_json_warnings(self):
        program = "match (Nil) { _ => 1, Nil => 2 }"
        self.baton("run", "main.relay", "--error-format=json", program=program)
        self.assertEqual(json.loads(self.result.stderr)["severity"], "warning")

    def test_json_on_every_command_and_for_wrong_usage(self):
        for command in ("run", "check", "print", "bench", "profile", "ops"):
            report = self.baton(command, b"\xff.relay", "--error-format", "json", status=1)
            self.assertIsNone(json.loads(report)["line"])
            report = self.baton(command, "--bogus", "--error-format", "json", status=2)
            self.assertIn("--bogus", json.loads(report)["message"])

    def test_json_in_the_repl(self):
        report = self.baton("repl", "--error-format", "json", input="1 + 1f\n", status=1)
        self.assertEqual(json.loads(report)["column"], 3)

    def on_terminal(self, **environment):
        (self.folder / "main.relay").write_text("1 + 1f")
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        words = [BATON, "check", "main.relay"]
        subprocess.run(words, cwd=self.folder, stderr=slave, env={"TERM": "xterm"} | environment)
        return os.read(master, 4096)

    def test_colour_only_on_a_terminal_that_wants_it(self):
        self.assertIn(b"\x1b[1;31merror", self.on_terminal())
        self.assertNotIn(b"\x1b", self.on_terminal(NO_COLOR="1"))
        self.assertNotIn("\x1b", self.baton("check", "main.relay", status=1))
