"""`baton compile -o OUT.so`, and running the result where there is no code generator."""

import json
import os
import platform
import shutil
import struct
import subprocess
import unittest

import numpy as np
from support import BATON, ROOT, CommandTest

WITHOUT_LLVM = os.environ | {"BATON_CODEGEN": "/nonexistent"}
IS_X86 = platform.machine() == "x86_64"
OTHER, OTHER_NAME = ("aarch64", "AArch64") if IS_X86 else ("x86_64", "x86-64")
FIXTURES = ROOT / "tests/compiled"

LAYER = """
def @main(%x: Tensor[(?, 20), float32], %w: Tensor[(24, 20), float32]) {
  sin(nn.dense(%x, %w)) + 1f
}"""

RECURRENCE = """
def @main(%xs: Tensor[(?, 1, 20), float32], %w: Tensor[(20, 20), float32]) {
  let %step = fn (%h: Tensor[(1, 20), float32], %x) {
    let %next = tanh(%x + nn.dense(%h, %w));
    (%next, %next)
  };
  @scan(%step, zeros(shape=[1, 20], dtype="float32"), %xs).1
}"""

BRANCHES = """
def @main(%flag: bool, %x: Tensor[(3, 8), float32]) {
  if (%flag) { exp(%x) + %x } else { tanh(%x) * %x }
}"""


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32") / 4


def recur(xs, w):
    h, outputs = np.zeros(xs.shape[1:], "float32"), []
    for x in xs:
        outputs.append(h := np.tanh(x + h @ w.T))
    return np.stack(outputs)


class SharedObjectTest(CommandTest):
    def save(self, name, **arrays):
        np.savez(self.folder / name, **arrays)
        return name

    def compile(self, program, *flags, params=None, example=None, **options):
        flags += ("--params", self.save("params.npz", **params)) if params else ()
        flags += ("--inputs", self.save("example.npz", **example)) if example else ()
        return self.baton("compile", "main.relay", "-o", "m.so", *flags, program=program, **options)

    def expect(self, expected, *flags, **inputs):
        """Checks the result, and that kernels did all the work. Gives the profile."""
        call = ("m.so", "--inputs", self.save("inputs.npz", **inputs), *flags)
        self.baton("run", *call, "--output", "out.npz", env=WITHOUT_LLVM)
        np.testing.assert_allclose(np.load(self.folder / "out.npz")["out"], expected, 1e-4, 1e-5)
        profile = json.loads(self.baton("profile", *call, "--json", env=WITHOUT_LLVM))
        slow = [row["name"] for row in profile["kernels"] if row["ran_by"] == "reference"]
        self.assertFalse({"nn.dense", "sin", "exp", "tanh"} & set(slow), slow)
        return profile

    def refusal(self, contents):
        (self.folder / "bad.so").write_bytes(contents)
        return self.baton("run", "bad.so", status=1)


class Kernels(SharedObjectTest):
    def test_other_shapes_have_generic_kernels(self):
        w = normal(24, 20)
        for example in ({"x": normal(1, 20)}, {"x": normal(3, 20)}, None):
            self.compile(LAYER, params={"w": w}, example=example)
            for x in (normal(1, 20), normal(3, 20), normal(4, 20), normal(700, 20)):
                self.expect(np.sin(x @ w.T) + 1, x=x)

    def test_generic_kernels_follow_the_relations_of_sizes(self):
        program = """
        def @main(%x: Tensor[(?, 3), float32]) {
          let %flat = sort(reshape(%x, newshape=[-1]));
          let %longer = sort(concatenate((%x, ones(shape=[7, 3]))), axis=0);
          sin(reshape(%longer[7:], newshape=[-1]) + %flat)
        }"""
        self.compile(program)
        for x in (normal(2, 3), normal(300, 3)):
            longer = np.sort(np.concatenate((x, np.ones((7, 3), "float32"))), axis=0)
            self.expect(np.sin(longer[7:].ravel() + np.sort(x.ravel())), x=x)

    def test_a_whole_loop_serves_every_length(self):
        w = normal(20, 20)
        for example in ({"xs": normal(5, 1, 20)}, None):
            self.compile(RECURRENCE, params={"w": w}, example=example)
            for xs in (normal(5, 1, 20), normal(90, 1, 20)):
                (loop,) = self.expect(recur(xs, w), xs=xs)["loops"]
                self.assertGreaterEqual(loop["native_turns"], len(xs) - 2)

    def test_a_loop_of_other_shapes_keeps_its_groups_native(self):
        w, xs = normal(20, 20), normal(9, 3, 20)
        program = RECURRENCE.replace("(?, 1, 20)", "(?, ?, 20)").replace("(1, 20)", "(?, 20)")
        self.compile(program, params={"w": w}, example={"xs": normal(5, 1, 20)})
        (loop,) = self.expect(recur(xs, w), xs=xs)["loops"]
        self.assertEqual(loop["reason"], "the .so has no kernel for these shapes")

    def test_the_jit_compiles_a_loop_that_the_file_lacks(self):
        w, xs = normal(20, 20), normal(9, 3, 20)
        program = RECURRENCE.replace("(?, 1, 20)", "(?, ?, 20)").replace("(1, 20)", "(?, 20)")
        self.compile(program, params={"w": w}, example={"xs": normal(5, 1, 20)})
        call = ("m.so", "--inputs", self.save("inputs.npz", xs=xs), "--jit", "always")
        (loop,) = json.loads(self.baton("profile", *call, "--json"))["loops"]
        self.assertGreaterEqual(loop["native_turns"], len(xs) - 2)
        self.expect(recur(xs, w), "--jit", "always", xs=xs)

    def test_weights_that_are_bound_later(self):
        w, x = normal(24, 20), normal(3, 20)
        self.compile(LAYER, example={"x": x, "w": w})
        self.expect(np.sin(x @ w.T) + 1, "--params", self.save("w.npz", w=w), x=x)

    def test_a_branch_that_the_example_does_not_take(self):
        x = normal(3, 8)
        self.compile(BRANCHES, example={"flag": True, "x": x})
        self.expect(np.exp(x) + x, flag=True, x=x)
        self.expect(np.tanh(x) * x, flag=False, x=x)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two cores")
    def test_the_threads_are_chosen_when_it_runs(self):
        w, x = normal(24, 20), normal(5000, 20)
        self.compile(LAYER, "--threads", "1", params={"w": w}, example={"x": x})
        for threads, runner in (("1", "LLVM"), ("2", "LLVM, 2 threads")):
            profile = self.expect(np.sin(x @ w.T) + 1, "--threads", threads, x=x)
            self.assertEqual([row["ran_by"] for row in profile["kernels"]], [runner])

    def test_products_may_go_to_blas(self):
        w, x = normal(24, 20), normal(64, 20)
        self.compile(LAYER, "--target", "llvm -libs=cblas", params={"w": w}, example={"x": x})
        self.assertIn("BLAS", self.expect(np.sin(x @ w.T) + 1, x=x)["kernels"][0]["ran_by"])

    def test_a_fault_keeps_its_line(self):
        self.compile("def @main(%x: Tensor[(3), int32]) {\n  %x + 6 / %x\n}")
        message = self.baton("run", "m.so", "--input", "x=[1, 0, 2]", status=1, env=WITHOUT_LLVM)
        self.assertRegex(message, r"main.relay:2:\d+: error: .*division by zero")


class Files(SharedObjectTest):
    def test_every_command_reads_it(self):
        self.compile(BRANCHES)
        inputs = ("--inputs", self.save("inputs.npz", flag=True, x=normal(3, 8)))
        self.assertIn("@main: fn (bool", self.baton("check", "m.so", env=WITHOUT_LLVM))
        self.assertIn("tanh", self.baton("print", "m.so", env=WITHOUT_LLVM))
        self.assertIn("@main", self.baton(input=":load m.so\n", env=WITHOUT_LLVM))
        self.assertIn("tanh", self.baton("ops", "m.so", env=WITHOUT_LLVM))
        self.baton("bench", "m.so", *inputs, "--seconds", "0.01", env=WITHOUT_LLVM)
        self.baton("compile", "m.so", "-o", "m.bvm", env=WITHOUT_LLVM)
        self.baton("compile", "m.bvm", "-o", "again.so")
        for flags in ([], ["--jit", "always"], ["--jit", "never"], ["--executor", "interp"]):
            self.baton("run", "again.so", *inputs, *flags, env=WITHOUT_LLVM)

    def test_a_program_without_kernels(self):
        self.compile("1 + 2")
        self.assertEqual(self.baton("run", "m.so", env=WITHOUT_LLVM), "3\n")

    def test_awkward_paths_and_no_litter(self):
        (self.folder / "a b").mkdir()
        (self.folder / "t m p").mkdir()
        path, variables = "a b/-it's $é.so", os.environ | {"TMPDIR": "t m p"}
        self.baton("compile", "main.relay", "-o", path, program=BRANCHES, env=variables)
        self.assertIn("@main", self.baton("check", path))
        self.assertEqual(os.listdir(self.folder / "a b"), ["-it's $é.so"])
        self.assertEqual(os.listdir(self.folder / "t m p"), [])

    def test_the_same_program_gives_the_same_file(self):
        self.compile(BRANCHES)
        first = (self.folder / "m.so").read_bytes()
        self.compile(BRANCHES, "--threads", "1")
        self.assertEqual((self.folder / "m.so").read_bytes(), first)

    def test_a_failure_leaves_the_old_file(self):
        (self.folder / "m.so").write_text("old")
        self.assertIn(
            "needs the linker ld.lld", self.compile(BRANCHES, status=1, env={"PATH": "/"})
        )
        self.assertIn("code generator", self.compile(BRANCHES, status=1, env=WITHOUT_LLVM))
        faulty = "def @main(%n: int32) { 1 / %n }"
        self.assertIn("division by zero", self.compile(faulty, "--input", "n=0", status=1))
        self.assertEqual((self.folder / "m.so").read_text(), "old")

    def test_it_may_be_stripped(self):
        w, x = normal(24, 20), normal(2, 20)
        self.compile(LAYER, params={"w": w})
        subprocess.run(["strip", self.folder / "m.so"], check=True)
        self.expect(np.sin(x @ w.T) + 1, x=x)

    def test_other_files_are_refused(self):
        self.assertIn("bad.so is not a model that `baton compile` wrote", self.refusal(b""))
        self.assertIn("no ELF file", self.refusal(BRANCHES.encode()))
        self.assertIn("no section", self.refusal(BATON.with_name("baton-llvm.so").read_bytes()))

    def test_damage_is_refused(self):
        self.compile(BRANCHES)
        whole = (self.folder / "m.so").read_bytes()
        for length in (4, 63, 100, 1000, len(whole) // 2, len(whole) - 1):
            self.assertIn("bad.so is truncated", self.refusal(whole[:length]))
        for offset in (whole.index(b"kernel_"), whole.index(b"libm.so.6") + 400):
            damaged = whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :]
            self.assertIn("do not match their checksum", self.refusal(damaged))

    def test_a_newer_version_is_refused(self):
        self.compile(BRANCHES, "--target", "llvm -mtriple=aarch64-linux-gnu")
        contents = bytearray((self.folder / "m.so").read_bytes())
        struct.pack_into("<I", contents, contents.index(b"generic\0") - 16, 2)
        self.assertIn("version 2 of the .so format", self.refusal(contents))

    @unittest.skipUnless(IS_X86, "the file is for x86-64")
    def test_version_1_still_runs(self):
        shutil.copy(FIXTURES / "version-1.so", self.folder / "m.so")
        w = np.array([[0.5, -1], [1, 0.5]], "float32")
        for xs in (normal(3, 1, 2), normal(40, 1, 2)):
            call = ("m.so", "--inputs", self.save("inputs.npz", xs=xs), "--output", "out.npz")
            self.baton("run", *call, env=WITHOUT_LLVM)
            found = np.load(self.folder / "out.npz")["out"]
            np.testing.assert_allclose(found, np.sin(recur(xs, w)) * 2, 1e-4, 1e-5)

    @unittest.skipUnless(IS_X86, "the file is for x86-64")
    def test_the_kernels_of_another_release_give_way_to_the_jit(self):
        inputs = ("--inputs", self.save("inputs.npz", xs=normal(40000, 1, 2)), "--json")

        def runners(file, **options):
            profile = json.loads(self.baton("profile", file, *inputs, **options))
            native = any(loop["native_turns"] for loop in profile["loops"])
            return native, {row["ran_by"].split(",")[0] for row in profile["kernels"]}

        old = FIXTURES / "version-1.so"
        self.assertEqual(runners(old, env=WITHOUT_LLVM), (False, {"reference", "stock"}))
        is_native, who = runners(old)
        self.assertTrue(is_native)
        self.assertIn("LLVM", who)
        self.baton("compile", old, "-o", "new.so")
        self.assertTrue(runners("new.so", env=WITHOUT_LLVM)[0])


class Targets(SharedObjectTest):
    def test_another_architecture_is_written_but_not_run(self):
        example = {"flag": True, "x": normal(3, 8)}
        self.compile(BRANCHES, "--target", f"llvm -mtriple={OTHER}-linux-gnu", example=example)
        (machine,) = struct.unpack_from("<H", (self.folder / "m.so").read_bytes(), 18)
        self.assertEqual(machine, 183 if IS_X86 else 62)
        message = self.baton("run", "m.so", "--inputs", "example.npz", status=1)
        self.assertIn(f"m.so is for {OTHER_NAME}, but this machine is", message)
        target = ("--target", f"llvm -mtriple={OTHER}-linux-gnu")
        message = self.baton("run", "main.relay", "--inputs", "example.npz", *target, status=1)
        self.assertIn(f"is for {OTHER_NAME}", message)

    @unittest.skipUnless(IS_X86, "AArch64 has one level")
    def test_the_cpu_is_checked(self):
        lesser = os.environ | {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2"}
        self.compile(BRANCHES, "--target", "llvm -mcpu=haswell", env=lesser)
        message = self.baton("check", "m.so", status=1, env=lesser)
        self.assertIn("m.so needs AVX2, which this CPU lacks", message)
        self.assertIn("-mcpu=x86-64-v2", message)

    @unittest.skipUnless(IS_X86, "AArch64 has one level")
    def test_it_keeps_its_own_target(self):
        x = normal(3, 8)
        self.compile(BRANCHES, "--target", "llvm -mcpu=x86-64")
        self.expect(np.exp(x) + x, "--target", "llvm", flag=True, x=x)
        call = ("m.so", "--inputs", "inputs.npz", "--target", "llvm -mcpu=nehalem")
        self.assertIn("compiled for 'llvm -mcpu=x86-64'", self.baton("run", *call, status=1))
