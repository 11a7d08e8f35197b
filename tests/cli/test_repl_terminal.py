"""The REPL as a person at a terminal meets it: editing, completion, history, paste and Ctrl-C."""

import re

from support import ROOT
from terminal import MORE_PROMPT, PROMPT, TerminalTest

UP, LEFT, HOME, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x01", "\x03", "\x04"
COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
FILE = """#[version = "0.0.5"]

// It comes before what it calls.
def @main() {
\tlet %x = @twice(Box(20));\t// a tab

\t%x + 2
}

def @twice(%b: Boxed) -> int32 { match (%b) { Box(%n) => %n * 2 } }
type Boxed { Box(int32) }
"""


class Editing(TerminalTest):
    def test_keys_edit_the_line(self):
        terminal = self.terminal()
        self.assertEqual(terminal.enter(f"2 + 4{LEFT}1{HOME}1"), "%it: int32 = 26\n")
        self.assertEqual(terminal.enter("77\x7f8"), "%it: int32 = 78\n")

    def test_an_unfinished_entry_goes_on(self):
        terminal = self.terminal()
        for line in ["def @f(%x: int32) {", "", "\tif (%x > 0) { 1 }", "else { 2 }"]:
            self.assertEqual(terminal.enter(line), "")
            self.assertEqual(terminal.prompt, MORE_PROMPT)
        self.assertEqual(terminal.enter("}"), "@f: fn (int32) -> int32\n")

    def test_a_command_ends_an_unfinished_entry(self):
        terminal = self.terminal()
        terminal.enter("(1 +")
        self.assertRegex(terminal.enter(":type 1f"), "(?s)expected an expression.*\nfloat32\n$")

    def test_leaving_is_a_success_even_after_an_error(self):
        for keys in [CTRL_D, ":quit\r"]:
            terminal = self.terminal()
            self.assertIn("unknown variable", terminal.enter("%x"))
            terminal.press(keys)
            self.assertEqual(terminal.process.wait(60), 0)

    def test_editing_works_once_llvm_is_loaded(self):
        terminal = self.terminal("repl", "--jit", "always")
        terminal.enter("let %x = random.normal(1, shape=[300, 300]);")
        self.assertIn("llvm", terminal.enter(":profile sum(tanh(%x) * %x)").lower())
        self.assertEqual(terminal.enter(f"@leng\t(Nil) + 4{LEFT}1"), "%it: int32 = 14\n")

    def test_colour_only_where_it_is_wanted(self):
        cases = [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
        for environment, has_colour in cases:
            terminal = self.terminal(**environment)
            for line in ["1", "1 + 1f", ":plot [1, 2]", ":plot [[1, 2], [3, 4]]"]:
                terminal.raw = b""
                terminal.enter(line)
                self.assertEqual(bool(COLOUR.search(terminal.raw)), has_colour, line)


class Completion(TerminalTest):
    def test_names_of_every_kind(self):
        terminal = self.terminal()
        terminal.enter("let %weights = [[1, 2]]")
        terminal.enter("type Shape { Circle(int32) }")
        terminal.enter("def @double(%number: int32) { %num\t * 2 }")
        for keys, ending in [
            ("%wei\t", "= [[1, 2]]"),
            ("1+@dou\t(2)", "= 5"),
            ("@leng\t(Ni\t)", "= 0"),
            ("Cir\t(1)", "= Circle(1)"),
            ("fn (%s: Sha\t) { 1 }", "fn (Shape) -> int32"),
            ("nn.rel\t(-1f)", "= 0.0"),
            ("sum(abs(%weights), ax\t1, keep\tTrue)", "= [[3]]"),
            (":ty\t1f", "float32"),
            (":set exe\tint\t", "executor interp, jit auto, threads auto"),
            (":watch @dou\t %n\t", "binds %number"),
        ]:
            with self.subTest(keys=keys):
                self.assertTrue(terminal.enter(keys).endswith(ending + "\n"))

    def test_files(self):
        (self.folder / "my-model.relay").write_text("def @f() { 1 }")
        self.assertEqual(self.terminal().enter(":load my-m\t"), "@f: fn () -> int32\n")

    def test_choices_are_listed(self):
        terminal = self.terminal()
        terminal.press("random.\t")
        listed = terminal.until("\n" + PROMPT + "random.")
        names = {word.removeprefix("random.") for word in listed.split()} - {"", "baton>"}
        self.assertEqual(names, {"normal", "normal_like", "uniform", "uniform_like"})


class History(TerminalTest):
    def test_an_entry_of_several_lines_comes_back_as_one_in_the_next_run(self):
        first = self.terminal()
        for line in ["40", "(1 +", "", "  2) * 3"]:
            first.enter(line)
        second = self.terminal()
        self.assertTrue(second.enter(UP).endswith("%it: int32 = 9\n"))
        self.assertTrue(second.enter(UP + UP).endswith("%it: int32 = 40\n"))

    def test_the_file_can_be_chosen_and_may_be_unwritable(self):
        self.terminal(BATON_HISTORY="kept").enter("123")
        self.assertIn("123", (self.folder / "kept").read_text())
        self.assertIn("= 1", self.terminal(BATON_HISTORY="no/such/folder").enter("1"))


class Paste(TerminalTest):
    def paste(self, keys, ending):
        terminal = self.terminal()
        terminal.press(keys.replace("\n", "\r"))
        self.assertNotIn("error", terminal.until(f"{ending}\n{PROMPT}"))
        return terminal

    def test_a_file(self):
        for keys in [FILE, f"\x1b[200~{FILE}\x1b[201~\r"]:
            self.assertEqual(self.paste(keys, "type Boxed").enter("@main()"), "%it: int32 = 42\n")

    def test_a_file_with_metadata(self):
        rows = ", ".join(str(number) for number in range(100))
        text = self.baton("print", "main.relay", program=f"def @f() {{ sum([{rows}]) }}")
        self.assertIn("#[metadata]", text)
        for keys in [text, f"\x1b[200~{text}\x1b[201~\r"]:
            self.assertEqual(self.paste(keys, "-> int32").enter("@f()"), "%it: int32 = 4950\n")

    def test_entries_and_commands_together(self):
        self.paste("\x1b[200~let %x = 2\n(%x, 1)\n:type %it\n\x1b[201~\r", "\n(int32, int32)")

    def test_the_example(self):
        text = (ROOT / "examples/writer/writer.relay").read_text()
        self.paste(text + ":type 1i8\n", "\nint8")


class Interrupt(TerminalTest):
    def test_at_the_prompt_it_clears_the_entry(self):
        terminal = self.terminal()
        terminal.enter("def @f() {")
        terminal.press("1 +")
        terminal.until("1 +")
        terminal.press(CTRL_C)
        terminal.until("\n" + PROMPT)
        self.assertEqual(terminal.enter("5"), "%it: int32 = 5\n")

    def stop(self, terminal, line):
        terminal.press(line + "\r")
        terminal.wait_until_busy()
        terminal.press(CTRL_C)
        self.assertIn("error: interrupted", terminal.until("\n" + PROMPT))

    def test_it_stops_a_run_and_keeps_everything(self):
        terminal = self.terminal()
        terminal.enter("let %kept = 7")
        row = "Tensor[(64), float32]"
        terminal.enter(f"def @spin(%x: {row}) -> {row} {{ @spin(tanh(%x) + 1f) }}")
        for setting in ["jit never", "jit always", "jit auto", "executor interp"]:
            terminal.enter(f":set {setting}")
            self.stop(terminal, "let %kept = 8; @spin(ones(shape=[64]))")
            self.assertEqual(terminal.enter("%kept"), "%it: int32 = 7\n")

    def test_it_stops_one_long_product(self):
        terminal = self.terminal("repl", "--executor", "interp")
        terminal.enter('let %x = ones(shape=[6000, 6000], dtype="int8");')
        self.stop(terminal, "nn.dense(%x, %x)")
