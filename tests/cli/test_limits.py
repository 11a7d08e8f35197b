"""Goes just past the limits of docs/limits.md, and stops programs that would run away."""

import os
import re
import resource
import struct
import subprocess
import unittest
import zipfile
from functools import partial

import numpy as np
import onnx.parser
from onnx import helper
from support import BATON, EXECUTORS, IS_SANITIZED, ROOT, CommandTest, npy_bytes

MEGABYTE = 1 << 20
TAKES_X = "def @main(%x: Tensor[?, float32]) { 0 }"


class LimitTest(CommandTest):
    def refused(self, words, message, program=None, megabytes=250):
        """The command fails with that on its first line, having used little memory."""
        if program is not None:
            (self.folder / "main.relay").write_text(program)
        with subprocess.Popen(
            [BATON, *words.split()],
            cwd=self.folder,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (60, 60)),
        ) as child:
            errors = child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
        self.assertEqual(os.waitstatus_to_exitcode(status), 1, errors[:500])
        self.assertRegex(errors.partition("\n")[0], message)
        if not IS_SANITIZED:
            self.assertLess(usage.ru_maxrss >> 10, megabytes)

    def peak_of_repl(self, text):
        with subprocess.Popen([BATON], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
            child.stdin.write(text.encode())
            child.stdin.close()
            _, status, usage = os.wait4(child.pid, 0)
        self.assertEqual(status, 0)
        return usage.ru_maxrss >> 10

    def stated(self, *figures):
        page = (ROOT / "docs/limits.md").read_text()
        for figure in figures:
            self.assertIn(f"{figure:,}" if isinstance(figure, int) else figure, page)

    def refused_in_place(self, program, message, command="check", **options):
        self.refused(
            f"{command} main.relay", r"^main.relay:\d+:\d+: error: .*" + message, program, **options
        )

    def holds(self, limit, program_of, command="check"):
        """A program that comes to the limit passes, and one that is one past it does not."""
        self.stated(limit)
        self.baton(*command.split(), "main.relay", program=program_of(limit))
        self.refused_in_place(program_of(limit + 1), rf"\b{limit}\b", command)

    def sparse(self, name, start, size):
        with open(self.folder / name, "wb") as file:
            file.write(start)
            file.truncate(size)


class Programs(LimitTest):
    def test_text(self):
        self.sparse("main.relay", b"1", 1 << 31)
        self.refused("check main.relay", "main.relay: .*limit of 2 GiB")

    def test_name(self):
        self.holds(1024, lambda n: f"let %{'x' * n} = 1; 0")

    def test_nesting(self):
        self.holds(2000, lambda n: " + ".join(["1"] * n))
        deep = "(" * 2001
        for program in (deep, f"let {deep}", f"let %x: {deep}", f"sum(1, axis={deep}"):
            self.refused_in_place(program, "limit of 2000 levels")

    def test_copies_of_graph_nodes(self):
        shared = f"def @f() {{ %0 = 1 /* {'-' * 100_000} */ + 1; %0 }}"
        users = "".join(f"def @f{i}() {{ %0 }}" for i in range(30))
        self.refused_in_place(shared + users, "limit of 16 times the text's size")

    def test_inferred_types(self):
        self.stated("250 levels", 100_000, 1_000_000)
        self.refused_in_place("def @f(%x) { @f((%x,)) }", "limit of 250 levels")
        self.refused_in_place("let %x = 1;" + "let %x = (%x, %x);" * 16 + "0", "100000 parts")
        doubled = "".join(f"def @f{i + 1}[A](%x: A) {{ @f{i}(@f{i}(%x)) }}" for i in range(9))
        self.refused_in_place("def @f0[A](%x: A) { (%x, %x) }" + doubled, "limit", megabytes=400)

    def test_types_that_grow_inside_a_value(self):
        self.refused_in_place(
            """type Nest[A] { Last(A), Pairs(Nest[(A, A)]) }
            def @nest[A](%x: A, %n: int32) -> Nest[A] {
              if (%n == 0) { Last(%x) } else { Pairs(@nest((%x, %x), %n - 1)) }
            }
            def @main() -> Nest[Tensor[(1), int32]] {
              let %x: Tensor[(?), int32] = [1];
              let %nest = @nest(%x, 60);
              %nest
            }""",
            "limit of 100000 parts",
            "run --executor=interp",
        )

    def test_cases_of_a_match(self):
        names = [f"C{i}" for i in range(5000)]
        arms = "".join(f"{name} => 0," for name in names)
        start = f"type T {{ {','.join(names)} }} def @f(%t: T) {{ match (%t) {{ {arms}"
        self.refused_in_place(start + "} }", "more cases than the checker's limit")
        self.baton("check", "main.relay", program=start + "_ => 1 } }")

    def test_generated_shapes(self):
        self.holds(1000, lambda n: "".join(f"tensor_nil_int8_{i};" for i in range(n)) + "0")

    def test_chain_of_definitions(self):
        chain = "".join(f"def @f{i}(%x: int32) {{ @f{i + 1}(%x) }}" for i in range(30_000))
        self.refused_in_place(
            chain + "def @f30000(%x: int32) { %x }", "limit of the thread's stack"
        )

    def test_chain_of_imports(self):
        for i in range(30_000):
            (self.folder / f"f{i}.relay").write_text(f'import "f{i + 1}.relay";')
        self.refused("check f0.relay", r"^f\d+.relay:1:\d+: error: .*limit of the thread's stack")

    def test_a_gradient_grows_as_its_branches_do(self):
        def tree(depth, x):
            if not depth:
                return f"sin({x}) * {x}"
            y, rest = f"%x{depth}", tree(depth - 1, f"%x{depth}")
            left, right = (f"let {y} = {name}({x}); {rest}" for name in ("cos", "sin"))
            return f"if ({x} > 0.7f) {{ {left} }} else {{ {right} }}"

        def size(depth):
            program = f"fn (%a: float32) {{ grad(fn (%x) {{ {tree(depth, '%x')} }})(%a) }}"
            text = self.baton("print", "main.relay", "--after=grad", program=program)
            return len(text.split())

        self.assertLess(size(8), 2 * 8 * size(5))

    def test_errors_shown(self):
        program = "".join(f"def @f{i}() {{ 1 + 1f }}" for i in range(103))
        errors = self.baton("check", "main.relay", program=program, status=1)
        self.assertEqual(errors.count(": error: add:"), 100)
        self.assertIn("3 more", errors)

    def test_wide_and_long_declarations_are_no_limit(self):
        parameters = ", ".join(f"%x{i}" for i in range(5000))
        types = "".join(f"type T{i}[A] {{ C{i}(T{i + 1}[A]) }}" for i in range(5000))
        program = f"def @f({parameters}) {{ 0 }} {types} type T5000[A] {{ Take(fn (A) -> ()) }}"
        self.assertIn("T4999]", self.baton("check", "main.relay", program=program))


class Running(LimitTest):
    def test_tensor(self):
        self.holds(16, lambda n: f"zeros(shape={[1] * n})")
        self.baton("check", "main.relay", program="zeros(shape=[65536, 65536])")
        for shape in ("[65536, 65537]", "[0, 65536, 65537]"):
            self.refused_in_place(
                f"def @main(%n: int32) {{ dyn.zeros({shape} * %n) }}",
                "limit of 16 GiB",
                "run --input=n=1",
            )

    def test_list(self):
        self.holds(2**31 - 1, lambda n: f"@length(Cons(0, list.repeat(0, {n - 1})))", "run")

    def test_calls(self):
        self.stated(2_000_000, "512 MiB")
        self.refused_in_place(
            "def @main() -> int32 { 1 + @main() }", "limit of 2000000 calls", "run", megabytes=350
        )

    def test_variables_of_calls(self):
        names = [f"%x{i}" for i in range(200)]
        typed = ", ".join(f"{name}: int32" for name in names)
        program = f"""def @f({typed}) -> int32 {{ @f({", ".join(reversed(names))}) + %x0 }}
            def @main(%x: int32) {{ @f({", ".join(f"%x + {i}" for i in range(200))}) }}"""
        self.refused_in_place(
            program, "limit of 512 MiB", "run --input=x=1 --jit=never", megabytes=800
        )

    def test_dynamic_tensor_array(self):
        self.holds(6, lambda n: f"@tensor_constructor_float32(zeros(shape={[1] * n}))", "run")

    def test_pieces(self):
        self.stated(65536)
        self.refused_in_place("split([1], indices_or_sections=65537)", "limit of 65536")

    def test_window(self):
        self.holds(2**31 - 1, lambda n: f"nn.max_pool1d([[[1f]]], pool_size=[1], strides=[{n}])")

    def test_threads(self):
        self.baton("run", "main.relay", "--threads=1024", program="1")
        self.assertIn("1024", self.baton("run", "main.relay", "--threads=1025", status=2))


class Arrays(LimitTest):
    def refused_input(self, name, message, program=TAKES_X):
        self.refused(f"run main.relay --inputs {name}", message, program)

    def test_headers(self):
        self.stated("64 KiB", "100 MB")
        self.sparse("x.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 65537), MEGABYTE)
        self.refused("run main.relay --input x=x.npy", "x.npy: .*limit of 65536", TAKES_X)
        self.sparse("x.safetensors", struct.pack("<Q", 100_000_001) + b"{", 200 * MEGABYTE)
        self.refused_input("x.safetensors", "x.safetensors: .*limit of 100000000")

    def test_shapes_in_headers(self):
        for shape, message in (((1,) * 17, "limit of 16"), ((2**32 + 1,), "limit of 16 GiB")):
            with open(self.folder / "x.npy", "wb") as file:
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "<f4", "fortran_order": False, "shape": shape}
                )
                file.truncate(file.tell() + 4 * shape[0])
            self.refused("run main.relay --input x=x.npy", "x.npy: .*" + message, TAKES_X)

    def test_expansion_of_an_archive(self):
        """Each entry claims as much as deflating could give. The limit is on their sum."""
        self.stated("256 MiB, and 100 times")
        with zipfile.ZipFile(self.folder / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            for i in range(40):
                archive.writestr(f"x{i}.npy", np.random.default_rng(i).bytes(10_000))
                archive.filelist[-1].file_size = 10_000_000
        self.refused_input("x.npz", "x.npz expands .* limit of 256 MiB and 100 times")
        np.savez_compressed(self.folder / "x.npz", x=np.zeros(1_000_000, "float32"))
        self.baton("run", "main.relay", "--inputs", "x.npz")

    def test_key(self):
        self.stated(65531)
        with zipfile.ZipFile(self.folder / "x.npz", "w") as archive:
            archive.writestr("x" * 65532, npy_bytes(np.zeros(1)))
        self.refused_input("x.npz", "x.npz .*limit of 65531")

    def test_all_keys(self):
        name = "C" * 60_000
        program = f"type T {{ {name}(List[int32]) }} {name}(list.repeat(0, 18000))"
        self.refused("run main.relay --output=out.npz", "limit of 1 GiB$", program, megabytes=1400)

    def test_nesting_of_a_value(self):
        self.stated(10_000)
        program = "type N { S(N), Z } def @main(%n: int32) { @iterate(S, %n)(Z) }"
        self.baton("run", "main.relay", "--input=n=10000", "--format=json", program=program)
        self.refused("run main.relay --input=n=10001 --format=json", "limit of 10000$")
        np.savez(self.folder / "x.npz", **{"x" + "/S/0" * 10_001 + "/Z": np.zeros(0)})
        self.refused_input("x.npz", "limit of 10000$", "type N { S(N), Z } def @main(%x: N) { 0 }")

    def test_size_of_a_result(self):
        self.stated(10_000_000, 100_000_000)
        shared = "list.repeat(list.repeat(0, 10000), 1000)"
        for flag in ("--format=json", "--format=csv", "--output=out.npz"):
            self.refused(f"run main.relay {flag}", "limit of 10000000$", shared)
        for flag in ("--format=json", "--format=csv"):
            self.refused(
                f"run main.relay {flag}", "limit of 100000000;", "zeros(shape=[100000001, 0])"
            )

    def test_panels(self):
        self.refused("run main.relay --plot", "at most 8 panels", "(" + "[1f, 2f]," * 9 + ")")

    def test_many_short_axes_are_abridged(self):
        printed = self.baton("run", "main.relay", program=f"ones(shape={[3] * 11}, dtype=int8)")
        self.assertEqual(printed.count("1"), 2**11)


class CompiledFiles(LimitTest):
    def test_a_type_that_inlining_makes(self):
        """Each call doubles the argument, so that 20 of them make 2 ** 21 - 1 parts."""

        def program(calls):
            chain = "".join(f"def @f{i + 1}[A](%x: A) {{ @f{i}((%x, %x)) }}" for i in range(calls))
            first = "def @f0[A](%x: A) { ref_write(ref(%x), %x); 7 }"
            return f"{first} {chain} def @main(%n: int32) {{ @f{calls}(%n) }}"

        self.baton("compile", "main.relay", "-o", "m.bvm", program=program(20))
        self.assertEqual(self.baton("run", "m.bvm", "--input=n=1"), "7\n")


class Models(LimitTest):
    def refused_model(self, graph, message, functions=()):
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
        model = helper.make_model(graph, opset_imports=opsets, functions=functions)
        (self.folder / "m.onnx").write_bytes(model.SerializeToString())
        self.refused("check m.onnx", r"^m.onnx:\d+:1: error: .*" + message)

    def refused_functions(self, depth, calls, message):
        """Each function calls the one before it so many times."""

        def body(i):
            names = ["x", *(f"t{k}" for k in range(1, calls)), "y"]
            return [
                helper.make_node(
                    f"F{i - 1}" if i else "Identity", [a], [b], domain="own" if i else ""
                )
                for a, b in zip(names, names[1:], strict=False)
            ]

        functions = [
            helper.make_function("own", f"F{i}", ["x"], ["y"], body(i), []) for i in range(depth)
        ]
        graph = onnx.parser.parse_graph(f"g (float x) => (float y) {{ y = own.F{depth - 1}(x) }}")
        self.refused_model(graph, message, functions)

    def test_printed_constant(self):
        self.sparse("w.bin", b"", 2**30)
        weight = onnx.TensorProto(name="w", data_type=onnx.TensorProto.INT8, dims=[2**30])
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="w.bin")
        graph = onnx.parser.parse_graph("g (int64[1] i) => (int8[1] y) { y = Gather(w, i) }")
        graph.initializer.append(weight)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        (self.folder / "m.onnx").write_bytes(model.SerializeToString())
        self.refused("print m.onnx", "limit of 1 GiB for printing", megabytes=1400)

    def test_file(self):
        self.sparse("m.onnx", b"", 1 << 31)
        self.refused("check m.onnx", "m.onnx is past the limit of 2 GiB")

    def test_nesting(self):
        self.refused_functions(101, 1, "limit of 100$")

    def test_expansion(self):
        self.stated("50,000, and 16 times")
        self.refused_functions(40, 2, f"limit of {50_000 + 16 * 81} ")

    def test_name(self):
        name = "x" * 1001
        graph = onnx.parser.parse_graph(f"g (float {name}) => (float y) {{ y = Neg({name}) }}")
        self.refused_model(graph, "limit is 1000 bytes")


GROWS_A_LIST = """
def @grow(%x: Tensor[(64), float32], %xs: List[Tensor[(64), float32]]) -> int32 {
  if (%x[0] > 2f) { @length(%xs) } else { @grow(tanh(%x), Cons(%x, %xs)) }
}
def @main() { @grow(ones(shape=[64]), Nil) }"""
# Each of 200 short loops keeps the 64 KiB of its last iteration, which makes 12.5 MiB.
KEEPS_FEW_ROWS = """
def @main(%iterations: int32) {
  let %inner = fn (%k: int32, %x: Tensor[(16384), float32], %xs) {
    if (%k == 0) { %xs } else {
      %inner(%k - 1, %x + 1f, if (%k == 1) { Cons(%x, %xs) } else { %xs })
    }
  };
  let %outer = fn (%i: int32, %xs) {
    if (%i == 200) { %xs } else {
      %outer(%i + 1, %inner(%iterations, full(cast(%i, dtype="float32"), shape=[16384]), %xs))
    }
  };
  max(@stack(%outer(0, Nil)))
}"""
RECURSES = "def @deep(%i: int32) -> int32 { 1 + @deep(%i + 1) }"
SPINS = "def @spin(%i: int64) -> int64 { @spin(%i + 1i64) }\ndef @main() { @spin(0i64) }"
LATE = r"error: the program ran past the limit of --timeout"
FULL = r"error: out of memory"
PLACE = r"^main.relay:\d+:\d+: "


class Runaways(LimitTest):
    def test_a_growing_list_on_every_executor(self):
        for mode in EXECUTORS:
            self.refused(f"run main.relay {mode} --timeout=0.1", LATE, GROWS_A_LIST, megabytes=600)
            if not IS_SANITIZED:
                self.refused(f"run main.relay {mode} --max-memory=20M", PLACE + FULL)

    def test_a_list_keeps_no_more_than_its_items(self):
        for iterations in (1, 40):
            flags = (f"--input=iterations={iterations}", "--jit=always", "--max-memory=64M")
            self.assertEqual(self.run_main(KEEPS_FEW_ROWS, *flags), f"{198 + iterations}.0\n")

    def test_every_command_that_calls(self):
        self.baton("compile", "main.relay", "-o", "main.bvm", program=SPINS)
        for words in ("bench main.relay", "profile main.relay", "run main.bvm"):
            self.refused(f"{words} --timeout=0.1", LATE)

    def test_every_command_that_reads(self):
        """Nothing writes to the pipe, so only the limit ends the command."""
        os.mkfifo(self.folder / "pipe.relay")
        commands = ["check", "print", "ops", "compile -o out.bvm"]
        children = [
            subprocess.Popen(
                [BATON, *words.split(), "pipe.relay", "--timeout=0.01"],
                cwd=self.folder,
                stderr=subprocess.PIPE,
                text=True,
            )
            for words in commands
        ]
        for child in children:
            self.assertRegex(child.communicate(timeout=60)[1], LATE)
            self.assertEqual(child.returncode, 1)
        for words in [] if IS_SANITIZED else commands:
            self.refused(f"{words} main.relay --max-memory=5M", FULL, "1 + 1;" * 20_000 + "0")

    def test_constant_folding(self):
        pools = "".join(
            f"nn.max_pool2d(full({i}f, shape=[1, 1, 120, 120]), pool_size=[120], padding=[59]),"
            for i in range(60)
        )
        self.refused("compile main.relay -o out.so --timeout=0.1", LATE, f"({pools})")
        self.assertEqual([path.name for path in self.folder.iterdir()], ["main.relay"])

    def test_a_pool_of_weights_is_left_for_the_run(self):
        np.savez(self.folder / "w.npz", w=np.zeros((1, 1, 200, 200), "float32"))
        program = """fn (%w: Tensor[(1, 1, 200, 200), float32]) {
            nn.max_pool2d(%w, pool_size=199, padding=99) }"""
        self.baton("compile", "main.relay", "--params=w.npz", "-o", "main.bvm", program=program)
        self.assertIn("nn.max_pool2d", self.baton("print", "main.bvm", "--after=weights"))

    def test_one_huge_operator(self):
        product = "fn (%x: float32) { let %a = full(%x, shape=[6000, 6000]); nn.dense(%a, %a) }"
        # The operand, its panels and the result have 137 MiB each.
        self.refused("run main.relay --input=x=1f --jit=never --timeout=0.1", LATE, product, 500)
        self.refused("run main.relay --input=x=1f --max-memory=20M", PLACE + FULL)

    def test_memory_that_the_system_refuses(self):
        """Which allocation it refuses, one of ours or of the collector, depends on the limit."""
        if IS_SANITIZED:
            self.skipTest("the sanitizer needs all of the address space")
        runaways = ["dyn.ones([1000000, @id(1000)])", "@main()", "@deep(0)", "@main()"]
        entries = "\n".join([GROWS_A_LIST, RECURSES, *runaways, "6 * 7"])
        limits = range(12 * MEGABYTE, 36 * MEGABYTE, MEGABYTE)
        placed = 0
        for limit in limits:
            result = subprocess.run(
                [BATON, "repl", "--jit=never"],
                input=entries,
                capture_output=True,
                text=True,
                timeout=120,
                preexec_fn=partial(resource.setrlimit, resource.RLIMIT_DATA, (limit, limit)),
            )
            with self.subTest(limit=limit):
                self.assertEqual(result.returncode, 1, result.stderr)
                self.assertEqual(result.stderr.count(FULL), len(runaways), result.stderr)
                self.assertIn("= 42", result.stdout)
            placed += len(re.findall(r"^<stdin>:3:\d+: " + FULL, result.stderr, re.M))
        # A stray word may keep the list alive for a moment, and then the entry is blamed.
        self.assertGreater(placed, 0.9 * runaways.count("@main()") * len(limits))


@unittest.skipIf(IS_SANITIZED, "that build frees nothing")
class Freeing(LimitTest):
    def test_the_repl_lets_go_of_the_weights_of_a_redefined_function(self):
        text = "let %w = ones(shape=[1000, 1000]);\ndef @f(%i: int32) { %w[%i, 0] }\n@f(1)\n"
        self.assertLess(self.peak_of_repl(text * 60), self.peak_of_repl(text * 5) + 100)
