"""No command destroys what it cannot give back."""

import shutil

import numpy as np
from support import BATON, CommandTest, safetensors_bytes

SUM = "// Only this file has the comment.\ndef @main(%x: Tensor[(2), float32]) { sum(%x) }"
WEIGHTY = f"def @main() {{ sum({[1.5] * 20}) }}"
X = "--input x=[1f,2f]"


class Overwriting(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("m.relay", SUM)
        np.savez(self.folder / "x.npz", x=np.float32([1, 2]))
        np.save(self.folder / "x.npy", np.float32([1, 2]))
        self.baton("compile", "m.relay", "-o", "m.bvm")

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def contents(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def refused(self, command, words, **options):
        with self.subTest(command, **options):
            before = self.contents()
            self.assertIn(words, self.baton(*command.split(), status=1, **options))
            self.assertEqual(self.contents(), before)

    def test_an_output_that_is_an_input(self):
        (self.folder / "link.npz").symlink_to("x.npz")
        self.write("c.relay", '#[constants = "0.npz"] meta[relay.Constant][0]')
        np.savez(self.folder / "0.npz", **{"0": np.float32([1])})
        self.write("i.relay", 'import "m.bvm" as @m; @m([1f, 2f])')
        for command in [
            "run m.relay --inputs x.npz --output x.npz",
            "run m.relay --params x.npz --output ./x.npz",
            "run m.relay --params link.npz --output x.npz",
            "run m.relay --params x.npz --output link.npz",
            "run m.relay --input x=x.npy --output x.npy",
            "run c.relay --output 0.npz",
            "print m.relay -o m.relay",
            "compile i.relay -o m.bvm",
            "compile m.bvm --strip -o m.bvm",
        ]:
            self.refused(command, "read as an input")
        self.refused("repl", "read as an input", input=":input x.npz\n:output x.npz 1")

    def test_a_file_of_another_kind(self):
        for name in ("b.npz", "b.svg", "b.json", "b.relay", "b.so"):
            shutil.copy(self.folder / "m.bvm", self.folder / name)
        for command in [
            f"run m.relay {X} --output b.npz",
            f"run m.relay {X} --plot b.svg",
            f"profile m.relay {X} --trace b.json",
            "print m.relay -o b.relay",
            "compile m.relay -o b.so",
        ]:
            self.refused(command, "replace a compiled model")
        for line in (":output b.npz 1", ":plot b.svg [1, 2]", ":save b.relay"):
            self.refused("repl", "replace a compiled model", input=line)
        (self.folder / "link.bvm").symlink_to("m.relay")
        self.refused("compile m.bvm -o link.bvm", "replace Relay text")
        shutil.copy(BATON.with_name("baton-llvm.so"), self.folder / "plugin.so")
        self.refused("compile m.relay -o plugin.so", "a library that is no model")

    def test_a_name_of_another_kind(self):
        for name in ("m.bvm", "new.onnx", "x.npz", "NEW.SO"):
            self.refused("repl", "that is the name of", input=f":save {name}")
            self.refused(f"profile m.relay {X} --trace {name}", "that is the name of")

    def test_scripts_and_traces_replace_only_their_like(self):
        self.write("notes", "{}")
        self.refused(f"profile m.relay {X} --trace notes", "did not write")
        self.refused("repl", "did not write", input=":save notes")
        self.refused("repl m.relay", "did not write", input=":save m.relay")

    def test_outputs_replace_earlier_ones(self):
        session = "let %w = random.normal(1, shape=[99]); def @f() { %w }\n:save s.relay\n"
        session += ":output o.npy 1\n:input o.npy\n:output o.npy %o + 1\n:plot p.svg [1, 2]"
        for _ in range(2):
            self.baton(*f"profile m.relay {X} --trace t.json --jit never".split())
            self.baton("compile", "m.bvm", "-o", "m.bvm")
            self.baton(input=session)
            self.baton("repl", "s.relay", input=":save s.relay")
        self.assertEqual(np.load(self.folder / "o.npy"), 2)

    def test_the_constants_of_a_renamed_script(self):
        session = "let %w = random.normal(1, shape=[99]); def @f() { %w }\n:save s.relay"
        self.baton(input=session)
        (self.folder / "s.relay").rename(self.folder / "kept.relay")
        self.refused("repl", "constants of another script", input=session)

    def test_a_read_only_file(self):
        (self.folder / "x.npz").chmod(0o444)
        self.refused(f"run m.relay {X} --output x.npz", "read-only")

    def test_saved_weights(self):
        self.write("first.relay", WEIGHTY)
        for _ in range(2):
            self.baton("print", "first.relay", "--save-params", "w.safetensors", "-o", "t.relay")
        self.assertEqual(self.baton("run", "t.relay", "--params", "w.safetensors"), "30.0\n")
        self.refused("print t.relay --save-params w.safetensors", "nothing to save")
        (self.folder / "w.safetensors").write_bytes(safetensors_bytes({"other": np.ones(3)}))
        self.refused("print first.relay --save-params w.safetensors -o t.relay", "`other`")

    def test_a_closure_with_state_is_not_saved_without_it(self):
        counter = "let %r = ref(0); fn () { ref_write(%r, ref_read(%r) + 1); ref_read(%r) }"
        lines = [f"def @counter() {{ {counter} }}", "let %c = @counter()", "def @next() { %c() }"]
        self.baton(input="\n".join([*lines, "@next()", ":save s.relay"]))
        self.assertIn("@next is left out: %c holds a closure with references", self.result.stderr)
