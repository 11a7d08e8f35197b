"""`baton compile`, and every command on what it writes."""

import json
import shutil
import struct
import zlib

import numpy as np
from support import EXECUTORS, ROOT, CommandTest

FIXTURES = ROOT / "tests/compiled"
WEIGHTS = {
    "w": np.arange(6, dtype=np.float32).reshape(2, 3),
    "steps/0/0": np.int32(2),
    "steps/0/1/Some/0": np.array([1, 2, 3], np.float32),
    "steps/1/0": np.int32(5),
    "steps/1/1/None": np.zeros(0, np.float32),
}
RESULTS = {
    "weights": "[[2., 5., 8.], [5., 8., 11.]]",
    "main": "(55, 3, [8, 16], 3)",
    "loops": "([0, 1, 4, 7], [[0., 0.], [1., 4.], [9., 16.], [25., 36.]])",
    "arrays": "tensor1_int32([0, 9, 2])",
}

LAYER = """
type Shape { Dot, Box(int32, int32) }
def @area(%s: Shape) { match (%s) { Dot => 0, Box(%w, %h) => %w * %h } }
def @total(%shapes: List[Shape]) { @sum(@map(@area, %shapes)) }
def @twice(%f: fn (int32) -> int32) { %f(%f(1)) }
def @main(%x: Tensor[(?, 256), float32], %w: Tensor[(256, 256), float32]) { nn.dense(%x, %w) }
def @back(%x: Tensor[(?, 256), float32], %w: Tensor[(256, 256), float32]) { nn.matmul(%x, %w) }
"""


def tree_result():
    w = np.arange(16, dtype=np.float32).reshape(4, 4) / 50

    def encode(n):
        h = encode(n - 1) + encode(n - 2) if n > 1 else w[2] if n else np.array([1, 0, -1, 2])
        return np.tanh(h @ w.T)

    return encode(4)[None]


def blocks_result():
    h = 0
    for n in range(20, 0, -1):
        h = np.tanh(h + 0.06 * n)
    return h


class Versions(CommandTest):
    def check_everything(self, file):
        self.check_results(file)
        for mode in EXECUTORS:
            self.assertEqual(
                self.baton("run", file, "--entry", "fault", mode, status=1),
                self.baton("run", "everything.relay", "--entry", "fault", mode, status=1),
            )
        (self.folder / "printed.relay").write_text(self.baton("print", file))
        self.check_results("printed.relay")

    def check_results(self, file):
        for mode in EXECUTORS:
            for entry, expected in RESULTS.items():
                got = self.baton("run", file, "--entry", entry, mode)
                self.assertEqual("".join(got.split()), "".join(expected.split()))
            for entry, expected in [("tree", tree_result()), ("blocks", blocks_result())]:
                self.baton("run", file, "--entry", entry, mode, "--output", "out.npy")
                np.testing.assert_allclose(np.load(self.folder / "out.npy"), expected, rtol=1e-4)

    def setUp(self):
        super().setUp()
        shutil.copy(FIXTURES / "everything.relay", self.folder)

    def test_this_version(self):
        np.savez(self.folder / "w.npz", **WEIGHTS)
        self.baton("compile", "everything.relay", "--params", "w.npz", "-o", "new.bvm")
        self.check_everything("new.bvm")

    def test_version_1(self):
        self.check_everything(FIXTURES / "version-1.bvm")

    def test_version_2(self):
        self.check_everything(FIXTURES / "version-2.bvm")

    def test_stripped(self):
        self.baton("compile", FIXTURES / "version-2.bvm", "--strip", "-o", "small.bvm")
        self.check_everything("small.bvm")

    def test_version_1_is_saved_again(self):
        self.baton("compile", FIXTURES / "version-1.bvm", "-o", "again.bvm")
        self.check_everything("again.bvm")

    def test_version_1_stripped(self):
        old = FIXTURES / "version-1-stripped.bvm"
        np.savez(self.folder / "xs.npz", xs=np.ones((3, 1, 2), np.float32))
        expected = self.baton("run", FIXTURES / "recurrence.relay", "--inputs", "xs.npz")
        self.assertEqual(self.baton("run", old, "--inputs", "xs.npz"), expected)
        self.baton("compile", old, "--params", "xs.npz", "-o", "bound.bvm")
        self.assertEqual(self.baton("run", "bound.bvm"), expected)
        self.assertRegex(self.baton("print", old), "^// The file is stripped")
        self.assertIn("use its source", self.baton("print", old, "--after=fuse", status=1))
        message = self.baton("check", "main.relay", program=f'import "{old}" as @m; 1', status=1)
        self.assertRegex(message, r"main.relay:1:\d+: error: .*bvm is stripped")

    def test_a_newer_version_is_named(self):
        data = (FIXTURES / "version-1.bvm").read_bytes()
        (self.folder / "next.bvm").write_bytes(data[:8] + struct.pack("<I", 99) + data[12:])
        self.assertRegex(self.baton("run", "next.bvm", status=1), "next.bvm.*version 99.*newer")


class Compile(CommandTest):
    def setUp(self):
        super().setUp()
        random = np.random.default_rng(0)
        self.w = random.standard_normal((256, 256), np.float32)
        self.x = random.standard_normal((3, 256), np.float32)
        np.savez(self.folder / "w.npz", w=self.w)
        np.savez(self.folder / "x.npz", x=self.x)

    def compile(self, *flags, program=LAYER):
        output = self.baton("compile", "main.relay", "-o", "m.bvm", *flags, program=program)
        self.assertEqual((output, self.result.stderr), ("", ""))
        (self.folder / "main.relay").unlink()
        return (self.folder / "m.bvm").read_bytes()

    def entries(self):
        return [line.split(":")[0] for line in self.baton("check", "m.bvm").splitlines()]

    def assert_runs(self, file, expected, *flags):
        self.baton("run", file, "--inputs", "x.npz", "--output", "y.npy", *flags)
        np.testing.assert_allclose(np.load(self.folder / "y.npy"), expected, atol=1e-3)

    def printed(self, *flags):
        (self.folder / "printed.relay").write_text(self.baton("print", "m.bvm", *flags))
        return "printed.relay"

    def test_default_entries(self):
        self.compile()
        self.assertEqual(self.entries(), ["@total", "@main", "@back"])
        self.assertIn("--entry area", self.baton("run", "m.bvm", "--entry", "area", status=1))

    def test_chosen_entries(self):
        self.compile("--entry", "area", "--entry", "@back", "--entry", "area")
        self.assertEqual(self.entries(), ["@area", "@back"])

    def test_arguments_use_the_programs_constructors(self):
        self.compile()
        shapes = "shapes=Cons(Box(2, 3), Cons(Dot, @rev(Cons(Box(4, 5), Nil))))"
        self.assertEqual(self.baton("run", "m.bvm", "--entry", "total", "--input", shapes), "26\n")

    def test_header_and_shared_aligned_weights(self):
        data = self.compile("--params", "w.npz")
        magic, version, checksum, size, index = struct.unpack_from("<8sIIQQ", data)
        self.assertEqual((magic, version), (b"\x89BVM\r\n\x1a\n", 2))
        self.assertEqual((checksum, size), (zlib.crc32(data[16:]), len(data)))
        self.assertEqual(data.count(self.w.tobytes()), 1)
        self.assertLess(data.index(self.w.tobytes()), index)
        self.assertEqual(data.index(self.w.tobytes()) % 64, 0)
        self.assert_runs("m.bvm", self.x @ self.w.T)
        self.assert_runs("m.bvm", self.x @ self.w, "--entry", "back")

    def test_weights_in_the_text_are_stored_once(self):
        rows = ", ".join(f"{i}f" for i in range(5000))
        text = self.baton("print", "main.relay", program=f"def @main() {{ [{rows}] }}")
        self.assertLess(len(self.compile(program=text)), 21000)

    def test_open_parameters_are_bound_later(self):
        self.compile()
        for mode in EXECUTORS:
            self.assert_runs("m.bvm", self.x @ self.w.T, "--params", "w.npz", mode)
        self.baton("compile", "m.bvm", "--params", "w.npz", "--entry", "back", "-o", "m.bvm")
        self.assert_runs("m.bvm", self.x @ self.w, "--entry", "back")
        self.assert_runs(self.printed(), self.x @ self.w, "--entry", "back")

    def test_weights_that_do_not_fit(self):
        other = "def @other(%w: int32) { %w }"
        self.compile("--params", "w.npz", program=LAYER + other)
        self.assertEqual(self.baton("run", "m.bvm", "--entry", "other", "--input", "w=4"), "4\n")
        flags = ["--params", "w.npz", "--entry", "other", "-o", "m.bvm"]
        self.assertIn("int32", self.baton("compile", "m.bvm", *flags, status=1))

    def test_weights_decide_type_parameters(self):
        program = """def @main[A, B](%a: A, %bs: List[Option[B]], %n: int32) -> (List[A], B) {
            (list.repeat(%a, %n), match? (@hd(%bs)) { Some(%b) => %b }) }"""
        np.savez(self.folder / "g.npz", **{"a": np.int32(7), "bs/0/Some/0": np.bool_(True)})
        for early, late in [(["--params", "g.npz"], []), ([], ["--params", "g.npz"])]:
            self.compile(*early, program=program)
            self.baton("compile", "m.bvm", *late, "-o", "m.bvm")
            for file in ["m.bvm", self.printed()]:
                self.assertEqual(self.baton("run", file, "--input", "n=2"), "([7, 7], True)\n")

    def test_it_prints_as_its_source_does(self):
        views = [[], ["--types"]]
        texts = [self.baton("print", "main.relay", *view, program=LAYER) for view in views]
        self.compile()
        self.assertEqual([self.baton("print", "m.bvm", *view) for view in views], texts)

    def test_the_weights_come_out_again(self):
        self.compile("--params", "w.npz")
        printed = self.printed("--save-params", "again.npz")
        np.testing.assert_array_equal(np.load(self.folder / "again.npz")["w"], self.w)
        self.assert_runs(printed, self.x @ self.w.T, "--params", "again.npz")

    def test_the_text_keeps_callers_of_an_entry_with_weights(self):
        program = """def @scale[n](%x: Tensor[(n), int32], %k: Tensor[(n), int32]) { %x * %k }
            def @scale_unbound() { [1, 1] }
            def @main(%k: Tensor[(2), int32]) { @scale([1, 10], %k + @scale_unbound()) }"""
        np.savez(self.folder / "k.npz", k=np.array([2, 3], np.int32))
        self.compile("--params", "k.npz", "--entry", "scale", "--entry", "main", program=program)
        for file in ["m.bvm", self.printed()]:
            self.assertEqual(self.baton("run", file), "[ 3, 40]\n")
            scaled = self.baton("run", file, "--entry", "scale", "--input", "x=[1, 2]")
            self.assertEqual(scaled, "[2, 6]\n")

    def test_a_program_imports_it(self):
        self.compile("--params", "w.npz")
        program = """import "m.bvm" as @layer;
            def @main(%x: Tensor[(?, 256), float32]) { @layer(%x) + @back(%x) }"""
        (self.folder / "both.relay").write_text(program)
        self.assert_runs("both.relay", self.x @ (self.w.T + self.w))
        self.assertIn("6", self.baton(input=":load m.bvm\n@area(Box(2, 3))\n").splitlines()[-1])

    def test_a_weight_that_the_optimiser_rearranges_is_stored_once(self):
        program = """def @main(%x: Tensor[(?, 256), float32], %w: Tensor[(256, 256), float32]) {
            nn.dense(%x, %w * 2f) }"""
        data = self.compile("--params", "w.npz", program=program)
        self.assertLess(len(data), self.w.nbytes + 1000)
        self.assertNotIn(b"Primitive", data)
        self.assert_runs("m.bvm", 2 * self.x @ self.w.T)

    def test_stripping_keeps_what_a_run_needs(self):
        program = """def @unused() { 12345 }
            def @main(%x: Tensor[(?, 256), float32], %w: Tensor[(256, 256), float32]) {
              let (%top, %bottom) = split(transpose(%w), indices_or_sections=2);
              nn.dense(%x, concatenate((%bottom, %top)) * (1f + 1f))
            }"""
        folded = 2 * np.roll(self.w.T, 128, axis=0)
        data = self.compile("--params", "w.npz", "--entry", "main", "--strip", program=program)
        self.assertIn(folded.tobytes(), data)
        self.assertLess(len(data), self.w.nbytes + 1000)
        self.assertNotIn("12345", self.baton("print", "m.bvm"))
        for file in ["m.bvm", self.printed()]:
            self.assert_runs(file, self.x @ folded.T)

    def test_stripping_does_not_store_a_weight_twice(self):
        program = """def @main(%x: Tensor[(?, 256), float32], %w: Tensor[(256, 256), float32]) {
            nn.dense(%x, %w) + nn.dense(%x, transpose(%w)) }"""
        data = self.compile("--params", "w.npz", "--strip", program=program)
        self.assertLess(len(data), self.w.nbytes + 1000)
        self.assert_runs("m.bvm", self.x @ (self.w.T + self.w))

    def test_stripping_keeps_callers_that_decide_a_type(self):
        program = "def @next(%n) { %n + %n } def @main() { @next(1) }"
        self.compile("--entry", "next", "--strip", program=program)
        self.assertEqual(self.baton("run", "m.bvm", "--entry", "next", "--input", "n=4"), "8\n")

    def test_variables_keep_their_names(self):
        program = """def @main(%n: int32) {
            let %f = fn (%a: int32) { %a + 1 };
            let %f = fn (%a: int32) { 1 + %f(%a) / %a };
            1 + %f(%n) }"""
        expected = self.baton("run", "main.relay", "--input=n=0", program=program, status=1)
        self.assertIn("%f", expected.split("^")[-1])
        self.compile(program=program)
        self.assertEqual(self.baton("run", "m.bvm", "--input=n=0", status=1), expected)

    def test_a_damaged_text(self):
        data = self.compile("--params", "w.npz", "--entry", "main")
        for old, new, words in [
            (b"  nn.dense(", b"  nn.dunce(", "nn.dunce"),
            (b"float32]", b"float64]", "%w expects"),
            (b"\ndef @main", b"\ndef @mean", "@main does not match"),
        ]:
            changed = data.replace(old, new)
            checksum = struct.pack("<I", zlib.crc32(changed[16:]))
            (self.folder / "m.bvm").write_bytes(changed[:12] + checksum + changed[16:])
            self.assertIn(words, self.baton("check", "m.bvm", status=1))

    def test_compiling_again_changes_nothing(self):
        data = self.compile("--params", "w.npz")
        self.baton("compile", "m.bvm", "-o", "again.bvm")
        self.assertEqual((self.folder / "again.bvm").read_bytes(), data)

    def test_every_command(self):
        listing = self.baton("print", "main.relay", "--bytecode", program=LAYER)
        self.compile()
        self.assertEqual(self.baton("print", "m.bvm", "--bytecode"), listing)
        self.assertIn("def @back(", self.baton("print", "m.bvm"))
        self.assertIn("digraph", self.baton("print", "m.bvm", "--dot"))
        self.assertIn("Primitive=1", self.baton("print", "m.bvm", "--after=reuse"))
        self.assertNotIn("Primitive=1", self.baton("print", "m.bvm", "--after=hoist"))
        self.assertIn("1 nn.dense", self.baton("ops", "m.bvm"))
        self.assertIn("main.relay:6:", self.baton("check", "m.bvm", "--unknowns"))
        call = ["m.bvm", "--params", "w.npz", "--inputs", "x.npz"]
        self.assertIn("define", self.baton("print", *call, "--llvm"))
        self.assertIn("main.relay:6", self.baton("profile", *call))
        figures = json.loads(self.baton("bench", *call, "--json", "--seconds", "0.01"))
        self.assertGreater(figures["calls"], 0)

    def test_a_failure_leaves_the_old_file(self):
        data = self.compile()
        self.baton("compile", "main.relay", "-o", "m.bvm", program="1 + True", status=1)
        self.assertEqual((self.folder / "m.bvm").read_bytes(), data)
        self.assertEqual(list(self.folder.glob(".*")), [])

    def test_usage(self):
        self.assertIn("-o", self.baton("compile", "main.relay", program=LAYER, status=2))
        self.assertIn(".bvm", self.baton("compile", "main.relay", "-o", "m.txt", status=2))
        self.assertIn(
            "nowhere", self.baton("compile", "main.relay", "-o", "nowhere/m.bvm", status=1)
        )

    def test_damage(self):
        data = self.compile("--params", "w.npz")
        for content, words in [
            (b"", "not a .bvm file"),
            (LAYER.encode(), "not a .bvm file"),
            (data[:-1], "truncated"),
            (data + b"\n", "damaged"),
            (data[:-1000] + bytes([data[-1000] ^ 1]) + data[-999:], "checksum"),
        ]:
            (self.folder / "bad.bvm").write_bytes(content)
            self.assertIn(words, self.baton("check", "bad.bvm", status=1))
        (self.folder / "misnamed.relay").write_bytes(data)
        self.assertIn("is compiled", self.baton("run", "misnamed.relay", status=1))

    def test_a_deep_constant(self):
        depth = 2000
        program = """
            type Chain { End, Link(Chain) }
            def @main(%chain: Chain) -> int32 {
              match (%chain) { End => 0, Link(%rest) => 1 + @main(%rest) }
            }"""
        np.savez(self.folder / "c.npz", **{"chain" + "/Link/0" * depth + "/End": np.zeros(0, "f")})
        self.compile("--params", "c.npz", program=program)
        for file in ["m.bvm", self.printed()]:
            self.assertEqual(self.baton("run", file), f"{depth}\n")
