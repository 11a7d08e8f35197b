"""The REPL through a pipe: what entries and commands mean."""

import json
import math
import re
import xml.etree.ElementTree as ElementTree

import numpy as np
from support import CommandTest

EXECUTORS = [":set executor interp", ":set executor vm\n:set jit always", ":set jit never"]
ADDER = "def @adder(%n: int32) { fn (%x: int32) { %x + %n } }"


class PipeTest(CommandTest):
    def repl(self, *lines, status=0):
        """Gives the output, and leaves the messages in `errors`."""
        self.baton(input="\n".join(lines), status=status)
        self.errors = self.result.stderr
        return self.result.stdout

    def results(self, *lines, status=0):
        return re.findall(r"^%it: .*? = (.*)$", self.repl(*lines, status=status), re.MULTILINE)


class Entries(PipeTest):
    def test_results_have_types_and_no_prompts(self):
        output = self.repl("1 + 2", "", "// nothing", "%x = %it * 2", "let (%a, _) = (%x, 1);")
        self.assertEqual(output, "%it: int32 = 3\n%x: int32 = 6\n%a: int32 = 6\n")

    def test_print_shows_each_iteration_once(self):
        loop = '@for(0, 3, 1, fn (%i, %n) { print(%n, label="n"); %n * 2 + 1 / (3 - %i - %z) })'
        for executor in EXECUTORS:
            self.repl(executor, "let %z = 1", "print([[1], [2]], label='m')", loop, status=1)
            printed, _, fault = self.errors.partition("<stdin>")
            self.assertEqual(printed, "m:\n[[1],\n [2]]\nn: 1\nn: 2\nn: 5\n")
            self.assertIn("division by zero", fault)

    def test_an_alias_can_be_redefined(self):
        lines = ["type T = int32", "def @f(%x: T) { %x }", "@f(1)", "type T = bool", "@f(True)"]
        self.assertEqual(self.results(*lines, ":save t.relay"), ["1", "True"])
        self.assertNotIn("earlier", self.result.stdout)
        self.assertIn("@f: fn (bool) -> bool", self.baton("check", "t.relay"))

    def test_a_semicolon_hides_a_long_value(self):
        heading = "%it: Tensor[(2, 1), int32]"
        self.assertEqual(self.repl("[[1], [2]];"), heading + "\n")
        self.assertEqual(self.repl("[[1], [2]]"), heading + " =\n[[1],\n [2]]\n")

    def test_a_leading_operator_continues_the_line_before(self):
        self.assertEqual(self.results("1", "  + 2", "-3", "(4, 5)"), ["3", "-3", "(4, 5)"])

    def test_errors_name_the_line_of_the_input(self):
        results = self.results("1", "def @f() {", "  1 + 1f", "}", ":nonsense", "2", "(", status=1)
        self.assertEqual(results, ["1", "2"])
        self.assertEqual(re.findall(r"<stdin>:(\d+):\d+: error", self.errors), ["3", "5", "7"])

    def test_a_failed_entry_changes_nothing(self):
        setup = ["let %x = 1", "type T { A }", "def @f() { 1 }", "def @g() { @f() }", "let %a = A"]
        failing = "let %x = 2; type T { B } def @f() { 2f } def @h() { 3 } 1 / 0"
        before = self.repl(*setup, ":browse", "(%x, @g(), match (%a) { A => 5 })")
        after = self.repl(*setup, failing, ":browse", "(%x, @g(), match (%a) { A => 5 })", status=1)
        self.assertEqual(before, after)

    def test_declarations_that_arrive_together_may_mention_each_other(self):
        even = "def @even(%n: int32) { if (%n == 0) { True } else { @odd(%n - 1) } }"
        odd = "def @odd(%n: int32) { if (%n == 0) { False } else { @even(%n - 1) } }"
        self.assertEqual(self.results(even, "", odd, "@odd(7)"), ["True"])
        results = self.results("def @bad() { @typo() }", even, odd, "@odd(8)", status=1)
        self.assertEqual((results, self.errors.count("error:")), (["False"], 1))

    def test_a_bare_expression_with_free_variables_is_main(self):
        lines = ["free_var %x: int32;", "%0 = %x + 1;", "%0 * %0", "@main(2)"]
        self.assertEqual(self.results(*lines), ["9"])

    def test_bytes_that_are_no_text(self):
        (self.folder / "input").write_bytes(b"\xff\xfe1\n1 \0 2\n'\n3\r\n")
        with open(self.folder / "input") as stream:
            self.baton(stdin=stream, status=1, errors="replace")
        self.assertEqual(self.result.stdout, "%it: int32 = 3\n")

    def test_a_long_definition_and_a_long_chain(self):
        lets = [f"let %x{i + 1} = %x{i} + 1;" for i in range(20000)]
        self.assertEqual(
            self.results("def @f(%x0: int32) {", *lets, "%x20000 }", "@f(1)"), ["20001"]
        )
        chain = [f"def @f{i + 1}(%x: int32) {{ @f{i}(%x) + 1 }}" for i in range(5000)]
        lines = ["def @f0(%x: int32) { %x }", *chain, "@f5000(0)", "def @f0(%x: int32) { 7 }"]
        self.assertEqual(self.results(*lines, "@f5000(0)"), ["5000", "5007"])

    def test_a_long_chain_without_annotations(self):
        chain = [f"def @f{i + 1}(%x) {{ @f{i}(%x) + %x }}" for i in range(1000)]
        lines = [
            "def @f0(%x) { %x + %x }",
            *chain,
            "@f1000(1)",
            "def @g(%x) { @f99(1) + @sum(%x) }",
        ]
        self.assertEqual(self.results(*lines, "@f20(0.5)", "@g(Nil)"), ["1002", "11.0", "101"])


class Bindings(PipeTest):
    def test_a_definition_keeps_the_value_that_it_saw(self):
        lines = ["let %k = 2", "def @f(%x: int32) { %x * %k }", "let %k = 10f", "@f(3)"]
        self.assertRegex(self.repl(*lines), "// @f keeps the earlier %k.*\n%it: int32 = 6")

    def test_functions_and_empty_lists_stay_generic(self):
        lines = ["let %id = fn [A](%x: A) { %x }", "let %len = @length", "let %none = Nil"]
        uses = ["(%id(1), %id(2f))", "%len(Cons(1, %none))", "%len(Cons(1f, %none))"]
        self.assertEqual(self.results(*lines, *uses), ["(1, 2.0)", "1", "1"])
        lines = [
            "let %plus = add",
            "let %wrap = Some",
            "%wrap(%plus(1, 2))",
            "%wrap(%plus(1f, 2f))",
        ]
        self.assertEqual(self.results(*lines), ["Some(3)", "Some(3.0)"])

    def test_each_use_settles_a_definition_without_annotations(self):
        lines = ["def @f(%p) { %p.0 + %p.1 }", "@f((1, 2))", "@f(([1f], [2f, 3f]))"]
        self.assertEqual(self.results(*lines), ["3", "[3., 4.]"])
        self.repl("def @f(%p) { %p.0 + (1 + 1f) }", status=1)

    def test_a_recursive_fn(self):
        line = "let %f = fn (%n: int32) -> int32 { if (%n < 2) { 1 } else { %n * %f(%n - 1) } }"
        self.assertEqual(self.results(line, "let %g = fn () { %f(5) }", "%g()"), ["120"])

    def test_closures_survive_every_change_of_executor(self):
        for maker in EXECUTORS:
            lines = [ADDER, "type Box { Box(fn (int32) -> int32) }", maker, "let %f = @adder(1)"]
            lines += ["let %box = Box(@adder(2))", "let %cell = ref(%f)", "def @g() { %f(0) }"]
            for number, user in enumerate(EXECUTORS):
                lines += [user, f"ref_write(%cell, @adder({number}))"]
                lines += ["(@g(), match (%box) { Box(%h) => %h(0) }, ref_read(%cell)(0))"]
            self.assertEqual(self.results(*lines), ["(1, 2, 0)", "(1, 2, 1)", "(1, 2, 2)"])

    def test_an_entry_with_a_closure_is_compiled(self):
        loop = ":time @for(0, 1000, 0, fn (%i, %sum) { %f(%sum) })"
        self.assertRegex(self.repl(ADDER, "let %f = @adder(2)", loop), "(?s)2000.*and compiled in")

    def test_a_fault_in_an_earlier_closure_has_its_line(self):
        divider = "def @divider(%n: int32) { fn (%d: int32) { %n / %d } }"
        self.repl("1", divider, "let %f = @divider(6)", "let %g = @divider(8)", "%f(0)", status=1)
        self.assertRegex(self.errors, "^<stdin>:2:.*division by zero")

    def test_entries_that_share_kernels_keep_their_own_numbers(self):
        lines = ["def @f(%a: float32) { @for(0, 100000, 0f, fn (%i, %s) { %s * 0.5f + %a }) }"]
        lines += [f"@f({number}.25)" for number in range(40)]
        self.assertEqual(self.results(*lines), [f"{2 * number}.5" for number in range(40)])

    def test_a_reference_is_never_folded(self):
        bump = "def @bump() { ref_write(%r, ref_read(%r) + 1); ref_read(%r) }"
        loop = "@iterate(fn (%sum: int32) { %sum + @bump() }, 3)(0)"
        for executor in EXECUTORS:
            lines = [executor, "let %r = ref(0)", bump, "(@bump(), @bump())", loop, "ref_read(%r)"]
            self.assertEqual(self.results(*lines), ["(1, 2)", "12", "5"])

    def test_a_reference_needs_one_type(self):
        self.repl("let %r = ref(Nil)", "ref(Nil)", "%it", status=1)
        self.assertRegex(self.errors, "(?s)annotate it.*unknown variable %it")

    def test_large_and_shared_values(self):
        lines = ["type T { L, N(T, T) }", "let %t = @iterate(fn (%t: T) { N(%t, %t) }, 200)(L);"]
        lines += ["let %xs = list.repeat(1, 1000000);", "@length(%xs)", "match (%t) { _ => 1 }"]
        self.assertEqual(self.results(*lines), ["1000000", "1"])


class Redefinition(PipeTest):
    CHAIN = ["def @f() { 1 }", "def @g() { @f() + 1 }", "def @h() { @g() * 2 }", "@h()"]

    def test_callers_use_the_new_function(self):
        lines = [*self.CHAIN, "let %call = fn () { @h() }", "def @f() { 10 }", "(@h(), %call())"]
        self.assertEqual(self.results(*lines), ["4", "(22, 22)"])
        self.assertIn("checked again: @g, @h", self.result.stdout)

    def test_a_caller_that_no_longer_checks_is_broken_until_mended(self):
        lines = [*self.CHAIN, "def @f() { 1f }", "@h()", ":browse", "def @g() { 5 }", "@h()"]
        self.assertEqual(self.results(*lines, status=1), ["4", "10"])
        self.assertRegex(self.errors, "(?s)warning: @g no longer checks: add.*error: add")
        self.assertIn("@h: fn () -> int32  // broken", self.result.stdout)

    def test_hiding_a_prelude_function(self):
        lines = ["def @f() { @id(1) }", "@f()", "def @id(%x: int32) { 9 }", "@f()"]
        self.assertEqual(self.results(*lines), ["1", "9"])

    def test_an_old_value_never_meets_a_new_layout(self):
        lines = ["type T { A(int32) }", "type U { U(T) }", "let %t = A(1)", "let %u = U(%t)"]
        lines += ["type T { A(float32, T), B }", "%t"]
        for use in ["match (%t) { A(_, %r) => %r, B => B }", "U(B)", "let %n: T = %t"]:
            self.assertEqual(self.results(*lines, use, status=1), ["A(1)"])
            self.assertIn("T@1 is what T meant before it was redefined", self.errors)

    def test_a_type_declared_as_before_is_the_same(self):
        lines = ["type T { A(int32) }", "let %t = A(1)", "type T { A(int32) }"]
        self.assertEqual(self.results(*lines, "match (%t) { A(%n) => %n }"), ["1"])

    def test_hiding_a_prelude_type_and_bringing_it_back(self):
        lines = ["let %o = Some(1)", "type Option { Some(float32) }", ":type %o"]
        output = self.repl(*lines, "type Option[A] { Some(A), None }", ":type (%o, Some(1))")
        self.assertRegex(output, r"(?s)Option@1\[int32\].*\(Option\[int32\], Option\[int32\]\)")


class Commands(PipeTest):
    def test_type_runs_nothing(self):
        self.assertEqual(self.repl(":type 1 / 0", ":t @id"), "int32\nfn [A](A) -> A\n")

    def test_doc(self):
        for word, expected in [
            ("nn.dense", "units="),
            ("@foldl", "// Folds from the first"),
            ("@tensor_array_stack_int8_2_4", "def @tensor_array_stack_int8_2_4("),
            ("Some", "type Option[A]"),
            ("Mine", "type T { Mine }"),
            ("@f", "// Why.\ndef @f() { 1 }"),
            ("window", "@frames:"),
        ]:
            lines = ["type T { Mine }", "// Why.", "def @f() { 1 }", f":doc {word}"]
            self.assertIn(expected, self.repl(*lines))

    def test_every_command_has_help(self):
        for name in re.findall(r"^:(\w+)", self.repl(":help"), re.MULTILINE):
            self.assertTrue(self.repl(f":help {name}").startswith(f":{name}"))

    def test_wrong_uses(self):
        for line, message in [
            (":tyep 1", "did you mean :type?"),
            (":", "unknown command"),
            ("exit", "as in :quit"),
            ("let x = 1", "as in %x"),
            ("random.normal(shape=[2])", "one seed"),
            (":type", "usage: :type EXPR"),
            (":type def @f() { 1 }", "one expression"),
            (":browse 1", "usage: :browse"),
            (":doc nn.dence", "did you mean nn.dense?"),
            (":load nothing.relay", "cannot read nothing.relay"),
            (":load -", "usage: :load FILE"),
            (":reload", "no file is loaded"),
            (":set jit sometimes", "auto, always or never"),
            (":set threads 0", "whole number"),
            (":set colour", "executor, jit or threads"),
            (":watch @id", "usage"),
            (":watch @id %y", "binds no variable %y"),
            (":watch @nothing %y", "unknown function"),
            (":output x.txt 1", "ends in .npy"),
            (":save no/such/folder.relay", "cannot write"),
            (":plot 1", "a vector or a matrix"),
            (":plot zeros(shape=[2, 2, 2])", "choose a matrix"),
            (":plot zeros(shape=[0])", "no elements"),
            (":bytecode @stack", "give a call"),
        ]:
            with self.subTest(line=line):
                self.repl(line, status=1)
                self.assertIn(message, self.errors)

    def test_quit_reads_no_further(self):
        self.assertEqual(self.results("1", ":quit", "nonsense"), ["1"])

    def test_load_is_whole_or_nothing_and_reload_reads_again(self):
        (self.folder / "a b.relay").write_text("def @f() { 1 }\ndef @g() { 1 + 1f }")
        self.repl(":load a b.relay", "@f()", status=1)
        self.assertRegex(self.errors, "(?s)a b.relay:2:.*unknown function @f")
        lines = ["def @f() { 1 }", ":save f.relay", ":load f.relay", "def @f() { 2 }", ":reload"]
        self.assertEqual(self.results(*lines, "@f()"), ["1"])
        self.assertIn("= 1", self.baton("repl", "f.relay", input="@f()"))

    def test_input_and_output(self):
        matrix = np.arange(6, dtype="float32").reshape(2, 3)
        np.save(self.folder / "m.npy", matrix)
        np.savez(self.folder / "w.npz", **{"fc.weight": matrix, "bias": np.float32(2)})
        lines = [":input m.npy", ":input %x m.npy", ":input w.npz", "%m + %x * %fc.weight + %bias"]
        self.repl(*lines, ":output sum.npy", ':output %x "x y.safetensors"')
        np.testing.assert_array_equal(np.load(self.folder / "sum.npy"), matrix + matrix**2 + 2)
        self.assertEqual(self.results(":input x y.safetensors", "sum(%x)"), ["15.0"])
        self.assertIn(":input %x FILE", self.baton("repl", input=":input x=m.npy\n", status=1))

    def test_time_binds_its_result(self):
        self.assertRegex(self.repl(":time let %x = 6 * 7", "%x"), "(?s)// ran in .*%it: int32 = 42")

    def test_a_profile_has_effects_once(self):
        lines = ["let %r = ref(0)", ":profile ref_write(%r, ref_read(%r) + 1)", "ref_read(%r)"]
        self.assertEqual(self.results(*lines), ["1"])

    def test_a_closure_is_never_handed_to_compiled_code(self):
        self.repl(ADDER, "let %f = @adder(1)", ":profile %f(1)", ":llvm %f(1)", status=1)
        self.assertRegex(self.errors, "^<stdin>:4:.*holds a closure")

    def test_listings(self):
        f = "def @f(%x: Tensor[(64), float32]) { tanh(%x) * %x }"
        for command, expected in [("bytecode", "return"), ("llvm", "define "), ("asm", "ret")]:
            self.assertIn(expected, self.repl(f, f":{command} @f"))


class Watch(PipeTest):
    COUNT = """def @count(%n: int32, %xs: List[int32]) -> int32 {
      let %unused = (%n, %n * %n);
      match (%xs) { Cons(%x, %rest) => @count(%n + %x, %rest), Nil => %n }
    }"""

    def test_lets_parameters_and_patterns_on_every_executor(self):
        watches = [":watch @count %n", ":watch @count %unused %u", ":watch @count %x"]
        run = "@count(1, Cons(2, Cons(3, Nil)))"
        for executor in EXECUTORS:
            results = self.results(executor, self.COUNT, *watches, "0", run, "(%n, %u, %x)")
            self.assertEqual(results[-1], "([1, 3, 6], [(1, 1), (3, 9), (6, 36)], [2, 3])")

    def test_it_ends_after_one_evaluation(self):
        lines = [self.COUNT, ":watch @count %n", "@count(1, Nil)", "@count(2, Nil)", "%n"]
        self.assertEqual(self.results(*lines)[-1], "[1]")

    def test_a_generic_function(self):
        lines = ["def @f[A](%x: A) { %x }", ":watch @f %x"]
        output = self.repl(*lines, "(@f([1]), @f([1, 2]))")
        self.assertIn("%x: List[Tensor[?, int32]] = [[1], [1, 2]]", output)
        self.assertIn("no one type", self.repl(*lines, "(@f(1), @f(2f))"))


class Save(PipeTest):
    def saved(self, *lines):
        """The script's result, which must be that of the session, and its text."""
        expected = self.results(*lines, ":save s.relay")[-1]
        self.assertEqual(self.baton("run", self.folder / "s.relay").strip(), expected)
        return (self.folder / "s.relay").read_text()

    def test_large_tensors_go_beside_it(self):
        np.save(self.folder / "w.npy", np.arange(10000, dtype="int32"))
        text = self.saved(":input w.npy", "def @f() { sum(%w) }", "@f() + %w[5]")
        self.assertLess(len(text), 1000)
        self.assertIn("#[metadata]", self.baton("print", "s.relay"))
        self.assertEqual(self.results(":load s.relay", "@main()"), ["49995005"])
        (self.folder / "s.constants.npz").unlink()
        self.assertRegex(self.baton("run", "s.relay", status=1), "s.relay:3:.*s.constants.npz")

    def test_what_has_changed_since_is_saved_by_value(self):
        self.saved("def @f() { 1 }", "let %a = @f()", "def @f() { 2 }", "(%a, @f())")
        self.saved("let %x = 1", "let %y = %x + 1", "let %x = %x + 10", "(%x, %y)")
        lines = ["let %r = ref(1)", "let %s = (%r, %r)", "ref_write(%s.0, 5)"]
        self.saved(*lines, "let %a = ref_read(%r)", "ref_write(%r, 6)", "(%a, %s)")

    def test_data_lists_and_closures(self):
        lines = ["type T { L, N(T, T) }", "let %t = @iterate(fn (%t: T) { N(%t, %t) }, 99)(L);"]
        lines += ["let %xs = list.repeat(2, 5000);", ADDER, "let %f = @adder(2)"]
        lines += ["let %g = fn (%x) { %f(%x) }", "def @h() { %t; %g(@sum(%xs)) }", "@h()"]
        self.saved(*lines)
        self.assertEqual(self.errors, "")

    def test_what_cannot_be_saved_is_named_and_kept_as_a_comment(self):
        lines = ["let %r = ref(0)", "def @f() { ref_read(%r) }", "def @g() { @f() }"]
        text = self.saved(*lines, "def @open(%p) { %p.0 }", "@g() + 3")
        left_out = re.findall(r"warning: (\S+) is left out", self.result.stderr + self.errors)
        self.assertEqual(left_out, ["@f", "@g", "@open"])
        self.assertIn("// def @g() { @f() }", text)

    def test_a_main_of_ones_own_stays(self):
        output = self.repl("def @main() { 1 }", "@main() + 1", ":save s.relay")
        self.assertIn("baton run s.relay --entry bindings", output)
        self.assertEqual(self.baton("run", "s.relay", "--entry", "bindings"), "2\n")

    def test_a_failure_leaves_the_old_script(self):
        (self.folder / "s.relay").write_text("1")
        (self.folder / "s.constants.npz").mkdir()
        self.repl("let %w = ones(shape=[99]);", "def @f() { %w }", ":save s.relay", status=1)
        self.assertEqual((self.folder / "s.relay").read_text(), "1")

    def test_the_file_of_constants_lies_beside_the_program(self):
        program = '#[constants = "../w.npz"] meta[relay.Constant][0]'
        self.assertIn("has no '/'", self.baton("run", "main.relay", program=program, status=1))


class Plot(PipeTest):
    AWKWARD = [
        "[1f, 0f / 0f, 1f / 0f, 2f]",
        "[[0f / 0f, 1f / 0f], [0f / 0f, 0f / 0f]]",
        "zeros(shape=[7])",
        "ones(shape=[3, 3])",
        "[True]",
        "[-1.7e308f64, 1.7e308f64]",
        "[5e-324f64, 0f64]",
        "random.normal(1, shape=[1000000])",
        "random.normal(1, shape=[1000, 1, 1000])",
        "(1, Cons([1, 2], Cons([3, 4], Nil)), [1, 2])",
    ]

    def test_awkward_values(self):
        for value in self.AWKWARD:
            with self.subTest(value=value):
                lines = self.repl(f"{value};", ":plot", ":plot p.svg").splitlines()
                self.assertLess(len(lines), 35)
                self.assertLessEqual(max(map(len, lines[1:])), 80)
                picture = self.folder / "p.svg"
                ElementTree.parse(picture)
                self.assertLess(picture.stat().st_size, 2e6)
                self.assertNotRegex(picture.read_text(), r"nan|inf\b")

    def test_a_line_rises_and_a_map_darkens(self):
        rows = self.repl(":plot [0, 10]").splitlines()
        self.assertRegex(rows[1], "^10 ┤ {60,}[⠁-⣿]+$")
        self.assertRegex(rows[11], "^ 0 ┤[⠁-⣿]+$")
        output = self.repl(":plot [[0f, 1f], [2f, 0f / 0f]]")
        self.assertIn("(2, 2), 1 NaN\n0 ┤····▒▒▒▒\n1 ┤████!!!!\n", output)

    def test_names_are_escaped(self):
        self.repl('let %"a<b&c" = [1, 2]', ':plot p.svg %"a<b&c"')
        self.assertIn('%"a<b&c" (2)', ElementTree.parse(self.folder / "p.svg").getroot().itertext())

    def test_from_the_command_line(self):
        self.assertIn("┤", self.baton("run", "--plot", "main.relay", program="[1, 3, 2]"))
        self.assertEqual(self.baton("run", "main.relay", "--plot", "p.svg"), "")
        ElementTree.parse(self.folder / "p.svg")
        self.baton("run", "main.relay", "--plot=p.png", status=2)


def mix(bits):
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def draw(seed, index):
    return (mix((mix(seed) + (index + 1) * 0x9E3779B97F4A7C15) % 2**64) >> 11) / 2**53


class Random(CommandTest):
    def sample(self, call):
        return np.array(json.loads(self.baton("run", "-", "--format", "json", input=call)))

    def test_the_numbers_follow_their_definition(self):
        uniform = self.sample('random.uniform(7, shape=[999], dtype="float64")')
        self.assertEqual(list(uniform), [draw(7, i) for i in range(999)])
        expected = [
            math.sqrt(-2 * math.log(1 - draw(7, i))) * math.sin(math.pi * (draw(7, i + 1) - 0.5))
            for i in range(0, 2000, 2)
        ]
        normal = self.sample('random.normal(7, shape=[1000], dtype="float64")')
        np.testing.assert_allclose(normal, expected, rtol=1e-13)

    def test_their_distributions(self):
        normal = (self.sample("random.normal(1, shape=[200000], mean=3, scale=2)") - 3) / 2
        moments = [np.mean(normal**power) for power in (1, 2, 3, 4)]
        np.testing.assert_allclose(moments, [0, 1, 0, 3], atol=0.06)
        uniform = self.sample('random.uniform(1, shape=[50000], low=-1, high=2, dtype="float16")')
        self.assertTrue(-1 <= uniform.min() < -0.99 and 1.99 < uniform.max() < 2)
