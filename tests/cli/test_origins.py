"""Comments that name the line of another file, in messages, traces and profiles."""

import json

from support import EXECUTORS, CommandTest

PROGRAM = """\
def @shift(%x: Tensor[(?), float32]) {
  // line 12 "dir/a \\"b\\" \\u00e9.py": return x + self.bias
  %x + [1f, 2f, 3f]
}
def @main(%x: Tensor[(?), float32]) {
  // line 30 "main.py"
  let %y = @shift(%x);
  // line 31 "main.py"
  tanh(%y)
}
"""
FILE = 'dir/a "b" é.py'


class Origins(CommandTest):
    def fault(self, *flags, program=PROGRAM):
        words = ["run", "main.relay", "--input", "x=[1f, 2f]", *flags]
        return self.baton(*words, program=program, status=1)

    def test_a_message_names_and_quotes_the_line(self):
        for executor in EXECUTORS:
            lines = self.fault(executor).splitlines()
            self.assertTrue(lines[0].startswith(f"{FILE}:12: error: add"), lines[0])
            self.assertEqual(lines[1], "   12 | return x + self.bias")
            self.assertEqual(lines[3], "    3 |   %x + [1f, 2f, 3f]")
            self.assertEqual(lines[-1], "  called from @main at main.py:30")

    def test_json_has_no_columns(self):
        error = json.loads(self.fault("--error-format", "json"))
        place = [error[key] for key in ("file", "line", "column", "end_line", "end_column")]
        self.assertEqual(place, [FILE, 12, None, 12, None])
        self.assertEqual([row["line"] for row in error["trace"]], [12, 30])

    def test_a_compiled_file_keeps_them(self):
        self.baton("compile", "main.relay", "-o", "main.bvm", program=PROGRAM)
        report = self.baton("run", "main.bvm", "--input", "x=[1f, 2f]", status=1)
        self.assertTrue(report.startswith(f"{FILE}:12: error: add"), report)
        self.assertIn("12 | return x + self.bias", report)

    def test_other_line_endings(self):
        for ending in ("\r\n", "\r"):
            lines = self.fault(program=PROGRAM.replace("\n", ending)).splitlines()
            self.assertEqual(lines[1], "   12 | return x + self.bias")

    def test_text_before_the_first_comment_keeps_its_own_place(self):
        self.assertIn("main.relay:1:12: error", self.fault(program="def @f() { %y }\n" + PROGRAM))

    def test_comments_that_only_look_alike(self):
        for comment in (
            "// line 12 of the paper",
            '// line  "a.py"',
            '// line 0 "a.py"',
            '// line 12345678901234567890123 "a.py"',
            '// line 3 "a.py',
            '// line 3 "\\u0000"',
            '1; // line 3 "a.py"',
        ):
            report = self.baton("check", "main.relay", program=f"{comment}\n1 + 1f", status=1)
            self.assertTrue(report.startswith("main.relay:2:"), report)

    def test_a_profile_names_the_lines(self):
        words = ["profile", "main.relay", "--input", "x=[1f]", "--json", "--executor", "interp"]
        kernels = json.loads(self.baton(*words, program=PROGRAM))["kernels"]
        places = {kernel["name"]: (kernel["file"], kernel["lines"]) for kernel in kernels}
        self.assertEqual(places, {"add": (FILE, [12]), "tanh": ("main.py", [31])})
