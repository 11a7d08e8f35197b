"""Files as people have them: saved by any editor or any numpy, under any path, with any names."""

import io
import itertools
import json
import subprocess
import zipfile
from unittest import mock
from xml.etree import ElementTree

import numpy as np
from support import CommandTest, npy_bytes, safetensors_bytes

# Ways to save one text.
SAVINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("    ", "\t").replace(" = ", "\t=\t"),
    "no last newline": lambda text: text.rstrip("\n"),
    "Notepad": lambda text: "\ufeff" + text.rstrip("\n").replace("\n", "\r\n"),
}

LIBRARY = "def @twice(%x: int32) {\n    %x * 2\n}\n// la fin, déjà\n"
PROGRAM = """#[version = "0.0.5"]
import "lib.relay";
/* A café's
   model. */
def @main(%n: int32) {
    let %x = [1,
              2];  // two items
    @twice(%x[%n])
}
"""
ECHO = "def @main(%x: Tensor[(2, 3), float32]) { %x }"
MATRIX = np.float32([[1, 2, 3], [4, 5, 6]])


class FolderTest(CommandTest):
    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def assert_reads_matrix(self, *flags):
        text = self.baton("run", "main.relay", *flags, "--format", "json", program=ECHO)
        self.assertEqual(json.loads(text), MATRIX.tolist())


class Text(FolderTest):
    def each_saving(self, check):
        for name, save in SAVINGS.items():
            with self.subTest(saving=name):
                self.write("lib.relay", save(LIBRARY))
                self.write("main.relay", save(PROGRAM))
                check(save)

    def test_programs_and_their_imports(self):
        def check(save):
            self.assertEqual(self.baton("run", "main.relay", "--input", "n=1"), "4\n")
            self.assertEqual(self.baton("run", "-", "--input", "n=0", input=save(PROGRAM)), "2\n")

        self.each_saving(check)

    def test_messages_keep_their_line_and_their_caret(self):
        def check(_):
            message = self.baton("run", "main.relay", "--input", "n=2", status=1)
            first, source, caret = message.splitlines()[:3]
            self.assertRegex(first, r"^main\.relay:8:\d+: error: .*index 2")
            self.assertTrue(source.endswith("@twice(%x[%n])"), source)
            self.assertEqual(caret.expandtabs().index("^"), source.expandtabs().index("[%n"))

        self.each_saving(check)

    def test_a_mark_takes_no_column(self):
        self.write("main.relay", "\ufeff%missing")
        self.assertIn("main.relay:1:1: error", self.baton("check", "main.relay", status=1))

    def test_the_repl_from_a_pipe_and_from_a_file(self):
        entries = ":load main.relay\nlet %x = 1 +\n    0;\n:set jit never\n@main(%x) + 38\n"

        def check(save):
            self.assertRegex(self.baton(input=save(entries)), r"\b42\b")

        self.each_saving(check)

    def test_other_encodings_are_refused_with_the_cure(self):
        for encoding in ("latin-1", "utf-16"):
            self.write("main.relay", "// déjà\n7".encode(encoding))
            message = self.baton("run", "main.relay", status=1, errors="replace")
            self.assertRegex(message, "main.relay.*; save (it|the file) as UTF-8")


class Arrays(FolderTest):
    def test_every_version_byte_order_and_memory_order_alone_and_in_an_archive(self):
        for major, ends, order in itertools.product((1, 2, 3), "<>", "CF"):
            with self.subTest(version=major, ends=ends, order=order):
                content = npy_bytes(MATRIX.astype(ends + "f4", order), (major, 0))
                self.write("x.npy", content)
                self.assert_reads_matrix("--input", "x=x.npy")
                with zipfile.ZipFile(self.folder / "in.npz", "w") as archive:
                    archive.writestr("x.npy", content)
                self.assert_reads_matrix("--inputs", "in.npz")

    def test_stored_and_compressed_archives_with_zip64_everywhere(self):
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self.subTest(method=method), mock.patch("zipfile.ZIP64_LIMIT", 1):
                with zipfile.ZipFile(self.folder / "in.npz", "w", method) as archive:
                    archive.writestr("x.npy", npy_bytes(MATRIX))
                self.assertIn(b"PK\6\6", (self.folder / "in.npz").read_bytes())
                self.assert_reads_matrix("--inputs", "in.npz")

    def test_an_archive_that_was_written_to_a_pipe(self):
        class Pipe(io.BytesIO):
            def seek(self, *_):
                raise OSError

        for save in (np.savez, np.savez_compressed):
            save(pipe := Pipe(), x=MATRIX)
            self.assertIn(b"PK\7\x08", pipe.getvalue())
            self.write("in.npz", pipe.getvalue())
            self.assert_reads_matrix("--params", "in.npz")

    def test_numpys_default_types_name_the_parameter_and_the_cure(self):
        for given, wanted in [("float64", "float32"), ("int64", "int32")]:
            array = np.ones(2, given)
            np.save(self.folder / "a.npy", array)
            np.savez(self.folder / "a.npz", speed=array)
            self.write("a.safetensors", safetensors_bytes({"speed": array}))
            self.write("main.relay", f"def @main(%speed: Tensor[(2), {wanted}]) {{ %speed }}")
            for flags in [
                ("--input", "speed=a.npy"),
                ("--inputs", "a.npz"),
                ("--params", "a.npz"),
                ("--params", "a.safetensors"),
            ]:
                with self.subTest(given=given, flags=flags):
                    first = self.baton("run", "main.relay", *flags, status=1).splitlines()[0]
                    for words in ("%speed", given, f'.astype("{wanted}")'):
                        self.assertIn(words, first)

    def test_a_pickle_in_an_archive_is_refused(self):
        # numpy pickles a dictionary without a word.
        for save in (np.savez, np.savez_compressed):
            save(self.folder / "in.npz", x={"weights": MATRIX})
            message = self.baton("run", "main.relay", "--inputs", "in.npz", program=ECHO, status=1)
            self.assertIn("`x` in in.npz holds pickled Python objects", message)


class Paths(FolderTest):
    NAMES = (
        "mes modèles/l'été (2)",
        "Größe & 重み/a=b, c",
        'cafe\u0301/100%s "x"',
        "\udce9t\udce9/a",
    )

    def test_every_file_of_a_run(self):
        for stem in self.NAMES:
            with self.subTest(path=stem):
                self.write(f"{stem}.relay", ECHO)
                self.write(f"{stem}.npy", npy_bytes(MATRIX))
                run = ["run", f"{stem}.relay"]
                self.baton(*run, "--input", f"x={stem}.npy", "--output", f"{stem} out.npy")
                np.testing.assert_array_equal(np.load(self.folder / f"{stem} out.npy"), MATRIX)
                np.savez(self.folder / f"{stem}.npz", x=MATRIX)
                self.assert_reads_matrix("--inputs", f"{stem}.npz")
                self.baton(*run, "--params", f"{stem}.npz", "--plot", f"{stem}.svg")
                ElementTree.parse(self.folder / f"{stem}.svg")
                self.baton(
                    "compile", f"{stem}.relay", "--params", f"{stem}.npz", "-o", f"{stem}.bvm"
                )
                printed = self.baton("run", f"{stem}.bvm", "--format", "json")
                self.assertEqual(json.loads(printed), MATRIX.tolist())

    def test_endings_in_capitals(self):
        self.write("X.NPY", npy_bytes(MATRIX))
        self.baton("run", "main.relay", "--input", "x=X.NPY", "--output", "OUT.NPZ", program=ECHO)
        with np.load(self.folder / "OUT.NPZ") as arrays:
            np.testing.assert_array_equal(arrays["out"], MATRIX)

    def test_imports_and_messages(self):
        for stem in self.NAMES[:3]:
            with self.subTest(path=stem):
                self.write(f"{stem}.relay", "def @f(%n: int32) {\n1 / %n }")
                program = f"import {json.dumps(stem + '.relay', ensure_ascii=False)}; @f(0)"
                message = self.baton("run", "main.relay", program=program, status=1)
                self.assertTrue(message.startswith(f"{stem}.relay:2:"), message)

    def test_the_repl_takes_them_bare_or_in_quotes(self):
        stem = self.NAMES[0]
        self.write(f"{stem}.relay", LIBRARY)
        self.write(f"{stem}.npy", npy_bytes(np.int32([20, 1])))
        for quote in ("", '"'):
            with self.subTest(quote=quote):
                entries = f"""
                    :load {quote}{stem}.relay{quote}
                    :input %x {quote}{stem}.npy{quote}
                    :output "{stem} out.npy" %x
                    :plot %x "{stem}.svg"
                    @twice(sum(%x))
                    :save {quote}{stem} saved.relay{quote}
                """
                self.assertRegex(self.baton(input=entries), r"\b42\b")
                self.assertEqual(np.load(self.folder / f"{stem} out.npy").tolist(), [20, 1])
                ElementTree.parse(self.folder / f"{stem}.svg")
                self.assertEqual(self.baton("run", f"{stem} saved.relay"), "42\n")

    def test_accented_names_in_an_archive(self):
        np.savez(self.folder / "in.npz", **{"größe x": np.int32(3)})
        program = 'def @main(%"größe x": int32) { %"größe x" }'
        self.assertEqual(
            self.baton("run", "main.relay", "--inputs", "in.npz", program=program), "3\n"
        )


class Names(FolderTest):
    """The name serves as that of a file, a definition, a variable and a message."""

    NAME = "<b a=\"1\">'é' &amp; \\N ]]> {x|y}"
    QUOTED = json.dumps(NAME, ensure_ascii=False)
    FILE = NAME + ".relay"
    FLAGS = ("--entry", NAME, "--input", "n=1")

    def setUp(self):
        super().setUp()
        self.write(
            self.FILE,
            f"""def @{self.QUOTED}(%n: int32) {{
                  assert(%n > 0, message={self.QUOTED});
                  let %{self.QUOTED} = cast(arange(0, %n + 2, 1, dtype="int32"), dtype="float32");
                  exp(%{self.QUOTED}) + cumsum(%{self.QUOTED})
                }}""",
        )

    def assert_among(self, texts, *names):
        for name in names:
            self.assertTrue(any(name in text for text in texts), (name, texts))

    def strings_of_json(self, text):
        strings = []

        def collect(value):
            if isinstance(value, str):
                strings.append(value)
            elif isinstance(value, (list, dict)):
                for part in value.values() if isinstance(value, dict) else value:
                    collect(part)

        collect(json.loads(text))
        return strings

    def texts_of_svg(self, text):
        root = ElementTree.fromstring(text)
        self.assertFalse([part for part in root.iter() if part.tag.endswith("}b")])
        return list(root.itertext())

    def test_in_json_errors(self):
        flags = ["--entry", self.NAME, "--input", "n=0", "--error-format", "json"]
        error = json.loads(self.baton("run", self.FILE, *flags, status=1))
        self.assertEqual((error["file"], error["message"]), (self.FILE, self.NAME))

    def test_in_a_profile_and_its_trace(self):
        text = self.baton("profile", self.FILE, *self.FLAGS, "--json", "--trace", "trace.json")
        self.assert_among(self.strings_of_json(text), self.FILE)
        self.assert_among(self.strings_of_json((self.folder / "trace.json").read_text()), self.FILE)

    def test_in_a_drawing_as_graphviz_renders_it(self):
        text = self.baton("print", self.FILE, "--entry", self.NAME, "--dot")
        drawn = subprocess.run(["dot", "-Tsvg"], input=text, capture_output=True, text=True)
        self.assertEqual(drawn.stderr, "")
        self.assert_among(self.texts_of_svg(drawn.stdout), self.FILE, "@" + self.QUOTED)

    def test_in_a_plot(self):
        self.baton(input=f"let %{self.QUOTED} = [1, 2];\n:plot p.svg %{self.QUOTED}")
        self.assert_among(self.texts_of_svg((self.folder / "p.svg").read_text()), self.QUOTED)

    def test_in_printed_text_and_in_saved_weights(self):
        self.write("main.relay", f"def @main(%{self.QUOTED}: int32) {{ %{self.QUOTED} }}")
        self.write("w.safetensors", safetensors_bytes({self.NAME: np.array(5, "int32")}))
        printed = self.baton("print", "main.relay")
        self.assertEqual(self.baton("run", "-", "--params", "w.safetensors", input=printed), "5\n")
