"""`import` in scripts and in the REPL."""

import json
import os
import re
import shutil
import subprocess

from support import BATON, ROOT, CommandTest

DOUBLE = "def @double(%x: int32) { %x * 2 }\n"


class ImportTest(CommandTest):
    def files(self, **texts):
        """`lib__a` is lib/a.relay."""
        for name, text in texts.items():
            path = self.folder / f"{name.replace('__', '/')}.relay"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    def places(self):
        return re.findall(r"^(\S+:\d+):\d+: (\w+):", self.result.stderr, re.MULTILINE)


class Scripts(ImportTest):
    def test_paths_start_at_the_importing_file(self):
        self.files(lib__a='import "b.relay"; def @four() { @double(2) }', lib__b=DOUBLE, b="?")
        self.assertEqual(self.run_main('import "lib/a.relay";\n@double(@four())'), "8\n")

    def test_a_file_counts_once_by_any_path(self):
        self.files(a=DOUBLE + "type T { A }", lib__b='import "../a.relay";')
        (self.folder / "link.relay").symlink_to("a.relay")
        imports = 'import "a.relay"; import "lib/b.relay"; import "link.relay";'
        self.assertEqual(self.run_main(imports + "(@double(1), A)"), "(2, A)\n")

    def test_many_paths_to_a_file_cost_nothing(self):
        self.files(**{f"f{i}": f'import "f{i + 1}.relay";' * 2 for i in range(100)}, f100=DOUBLE)
        self.assertEqual(self.run_main('import "f0.relay"; @double(3)'), "6\n")

    def test_cycles(self):
        self.files(a='\nimport "main.relay";')
        errors = self.run_main('import "a.relay";', status=1)
        self.assertIn("main.relay imports itself through a", errors)
        self.assertEqual(self.places(), [("a.relay:2", "error"), ("main.relay:1", "note")])
        self.assertIn("cycle", self.run_main('import "main.relay"; 1', status=1))

    def test_what_cannot_be_read_gives_one_message(self):
        for path, words in [("no.relay", "no such file"), (".", "regular"), ("", "empty")]:
            with self.subTest(path):
                errors = self.run_main(f'\nimport "{path}";\ndef @main() {{ 1 }}', status=1)
                self.assertIn(words, errors)
                self.assertEqual(self.places(), [("main.relay:2", "error")])

    def test_errors_are_at_their_own_lines(self):
        self.files(a='import "b.relay";', b="def @f() { 1 + }\n\ndef @g() { 1 + 1f }")
        self.run_main('\nimport "a.relay";\n(@f(), @g(), @h())', status=1)
        notes = [("a.relay:1", "note"), ("main.relay:2", "note")]
        errors = [place for place, severity in self.places() if severity == "error"]
        self.assertEqual(errors, ["b.relay:1", "b.relay:3", "main.relay:3"])
        self.assertEqual(self.places()[1:3], notes)
        self.assertEqual(self.places().count(notes[1]), 2)

    def test_a_fault_is_traced_through_both_files(self):
        self.files(a="\ndef @f(%x: int32) { 1 / %x }")
        errors = self.run_main('import "a.relay";\n\n1 + @f(0)', status=1)
        self.assertRegex(errors, r"(?s)^a.relay:2:.*division by zero.*@main at main.relay:3")

    def test_clashes(self):
        self.files(a=DOUBLE + "type T { A }")
        for text, line in [(DOUBLE, 1), ("type T { B }", 2), ("type U { A }", 2)]:
            with self.subTest(text):
                errors = self.run_main(f'import "a.relay";\n\n{text}', status=1)
                self.assertIn("appears twice", errors)
                notes = [(f"a.relay:{line}", "note"), ("main.relay:1", "note")]
                self.assertEqual(self.places(), [("main.relay:3", "error"), *notes])

    def test_the_prelude_is_not_hidden_from_a_file_that_uses_it(self):
        self.files(a="def @one() { @length(Cons(5, Nil)) }", b="def @length(%x: int32) { 7 }")
        errors = self.run_main('import "a.relay"; import "b.relay"; @one()', status=1)
        self.assertIn("@length hides the prelude's, which a.relay uses", errors)
        self.assertEqual(self.run_main('import "b.relay"; @length(0)'), "7\n")

    def test_main_comes_only_under_a_name(self):
        self.files(
            a="def @main(%n: int32) -> int32 { if (%n < 2) { 1 } else { %n * @main(%n - 1) } }"
        )
        self.assertEqual(self.run_main('import "a.relay"; 1'), "1\n")
        program = 'import "a.relay" as @f; import "a.relay" as @g; import "a.relay" as @f;'
        self.assertEqual(self.run_main(program + "@f(3) + @g(4)"), "30\n")
        self.files(a=DOUBLE, b="def @main() { 1 } def @f() { @main() }")
        self.assertIn("has no @main", self.run_main('import "a.relay" as @f; 1', status=1))
        self.assertIn("leaves @main out", self.run_main('import "b.relay"; 1', status=1))

    def test_print_needs_no_other_file(self):
        self.files(a="def @add(%x, %y) { %x + %y } def @unused(%x) { %x.0 } [1f, 2f]")
        program = 'import "a.relay" as @a; import "a.relay" as @b; @add(@a(), @b())'
        printed = self.baton("print", "main.relay", program=program)
        (self.folder / "a.relay").unlink()
        self.assertEqual(self.run_main(printed), "[2., 4.]\n")


class Models(ImportTest):
    IMPORT = 'import "rnn.onnx" as @rnn;\n'
    CALL = 'sum(@rnn(ones(shape=[3, 1, 4], dtype="float32")).1)'

    def setUp(self):
        super().setUp()
        shutil.copy(ROOT / "tests/tensorflow/tensor_array.onnx", self.folder / "rnn.onnx")

    def test_a_model_is_a_function_that_prints_and_saves(self):
        state = self.baton("run", "rnn.onnx", "--format=json", f"--input=xs={[[[1.0] * 4]] * 3}")
        result = self.run_main(self.IMPORT + self.CALL)
        self.assertAlmostEqual(float(result), sum(json.loads(state)[1][0]), places=4)
        printed = self.baton("print", "main.relay")
        self.baton(input=f"{self.IMPORT}:reload\n{self.CALL}\n:save saved.relay")
        (self.folder / "rnn.onnx").unlink()
        self.assertEqual(self.run_main(printed), result)
        self.assertEqual(self.baton("run", "saved.relay"), result)

    def test_mistakes(self):
        self.run_main(self.IMPORT + self.CALL.replace("4]", "5]"), status=1)
        self.assertEqual(self.places()[0], ("main.relay:2", "error"))
        self.assertIn("needs a name", self.run_main('import "rnn.onnx"; 1', status=1))
        os.truncate(self.folder / "rnn.onnx", 1000)
        self.assertIn("rnn.onnx", self.run_main(self.IMPORT + self.CALL, status=1))
        self.assertEqual(self.places(), [("main.relay:1", "error")])


class Repl(ImportTest):
    def repl(self, *lines, status=0):
        self.baton(input="\n".join(lines), status=status)
        return re.findall(r"^%it: .*? = (.*)$", self.result.stdout, re.MULTILINE)

    def test_import_doc_and_save(self):
        self.files(a="// Twice as much.\n" + DOUBLE)
        lines = ['import "a.relay"', ":doc @double", "@double(4)", ":save saved.relay"]
        self.assertEqual(self.repl(*lines), ["8"])
        self.assertIn("Twice as much.", self.result.stdout)
        (self.folder / "a.relay").unlink()
        self.assertEqual(self.baton("run", "saved.relay"), "8\n")

    def test_reload_follows_imports(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        for line in ['import "lib/a.relay";', ":load lib/a.relay"]:
            self.files(lib__a='import "../value.relay" as @value;', value="1")
            with self.subTest(line), subprocess.Popen([BATON], cwd=self.folder, **pipes) as repl:
                print(line, file=repl.stdin, flush=True)
                self.assertEqual(repl.stdout.readline(), "@value: fn () -> int32\n")
                self.files(value="2")
                output, _ = repl.communicate("def @f() { @value() }\n@f()\n:reload\n@f()")
                self.assertEqual(re.findall(r"%it: int32 = (.)", output), ["1", "2"])

    def test_a_failed_import_changes_nothing(self):
        self.files(a=DOUBLE + "def @f() { 1 + 1f }")
        lines = ["def @double(%x: int32) { 0 }", 'import "a.relay"', "@double(1)"]
        self.assertEqual(self.repl(*lines, status=1), ["0"])
        self.assertEqual(
            (self.places()[0], self.places()[-1]), (("a.relay:2", "error"), ("<stdin>:2", "note"))
        )
