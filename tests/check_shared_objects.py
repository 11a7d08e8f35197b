#!/usr/bin/env python3
"""Compiles programs to .so files, and runs those where there is no code generator.

Results must be the interpreter's, on the shapes compiled for and on others. Whatever the JIT runs
natively on the shapes compiled for, the .so must too. The programs are those of bench/programs,
some that cover the operators' lowerings, and any folders given: each has a program.relay or a
model.onnx, and perhaps an inputs.npz.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
SECONDS = 120
PROFILED = ("--json", "--threads", "1")
Arrays = dict[str, Any]
Words = list[str | Path]


class Failure(Exception):
    """A .so did not do what it must."""


@dataclass
class Case:
    name: str
    program: str | Path
    calls: list[Arrays]  # the first is the example
    params: Arrays = field(default_factory=dict)
    is_all_native: bool = True  # on the other shapes too
    flags: tuple[str, ...] = ()


def normal(*shape: int, dtype: str = "float32") -> Any:
    values = np.random.default_rng(shape).standard_normal(shape)
    return (values if "float" in dtype else (values * 50).astype("int64")).astype(dtype)


def weights(*shape: int) -> Any:
    return normal(*shape) * shape[-1] ** -0.5


def benchmark(name: str, **sizes: int) -> str:
    sizes |= {f"G{count}": count * sizes.get("H", 0) for count in (2, 3, 4)}
    return Template((ROOT / f"bench/programs/{name}.relay").read_text()).substitute(sizes)


def recurrent(name: str, batch: int, width: int, hidden: int) -> Case:
    rows = (3 if "gru" in name else 4) * hidden
    params = {"w_ih": weights(rows, width), "w_hh": weights(rows, hidden), "bias": weights(rows)}
    calls = [{"x": normal(steps, batch, width)} for steps in (12, 1, 2, 37)]
    return Case(name, benchmark(name, B=batch, I=width, H=hidden), calls, params)


def benchmarks() -> Iterator[Case]:
    yield recurrent("lstm_scan", 1, 40, 100)
    yield recurrent("lstm_concatenate", 3, 5, 7)
    yield recurrent("lstm_fold", 2, 3, 4)
    yield recurrent("normalised_gru", 1, 9, 24)
    params = {"table": normal(50, 19), "w": weights(19, 19), "w_out": weights(50, 19) * 2}
    calls = [{"length": np.int32(length)} for length in (9, 40)]
    yield Case("greedy", benchmark("greedy", V=50, H=19), calls, params)
    yield Case("coprimes", benchmark("coprimes"), [{"n": np.int32(n)} for n in (10, 60)])
    leaves = {"tree/Fork/0/Token/0": 3, "tree/Fork/1/Fork/0/Token/0": 1}
    leaves["tree/Fork/1/Fork/1/Token/0"] = 4
    tree = {path: np.int32(token) for path, token in leaves.items()}
    params = {"table": normal(5, 12), "w": weights(36, 24)}
    yield Case("gated_tree", benchmark("gated_tree", V=5, H=12), [tree], params)
    calls = [{"x": normal(rows, 300)} for rows in (150, 1, 3, 64)]
    yield Case("product", benchmark("product", I=300, H=170), calls, {"w": weights(170, 300)})


ANY_NUMBERS = """%x + %y, %x * %y - %x, maximum(%x, %y), abs(%x), where(%x < %y, %x, %y), %x == %y,
    cast(%x, dtype="float32"), cast(%y, dtype="int16"), sum(%x, axis=[0]), max(%y, axis=[1]),
    argmax(%x, axis=[1]), transpose(%x), reverse(%y, axis=1), concatenate((%x, %y), axis=1)"""
FLOATS = """exp(%x), tanh(%y), sigmoid(%x), log(abs(%y)), erf(%x), sqrt(%x), sin(%x), cos(%y),
    power(abs(%x), %y), mod(%x, %y), floor(%x), round(%y), nn.softmax(%x), mean(%y, axis=[1]),
    cast(%x * %y, dtype="uint8")"""
INTEGERS = """floor_divide(%x, bitwise_or(%y, ones_like(%y))), bitwise_xor(%x, %y),
    take(%x, cast(%y, dtype="int32"), axis=1, mode="wrap")"""


def elements(dtype: str) -> Case:
    tensor = f"Tensor[(?, ?), {dtype}]"
    special = FLOATS if "float" in dtype else INTEGERS
    program = f"def @main(%x: {tensor}, %y: {tensor}) {{ ({ANY_NUMBERS}, {special}) }}"
    pairs = [normal(2, *shape, dtype=dtype) for shape in ((3, 21), (7, 34), (1, 3))]
    return Case(dtype, program, [{"x": x, "y": y} for x, y in pairs], is_all_native=False)


WINDOWS = """
def @main(%x: Tensor[(?, 3, 12, 14), float32], %w: Tensor[(8, 3, 3, 3), float32],
          %d: Tensor[(8, 1, 3, 3), float32], %t: Tensor[(8, 5, 2, 2), float32]) {
  let %a = nn.relu(nn.conv2d(%x, %w, padding=[1, 1]));
  let %b = nn.max_pool2d(nn.conv2d(%a, %d, groups=8, strides=[2, 2]), pool_size=[2, 2]);
  (nn.conv2d_transpose(%b, %t, strides=[2, 2]), nn.avg_pool2d(%a, pool_size=[3, 3]))
}"""

# The keys grow by one row in each iteration.
ATTENTION = """
def @main(%xs: Tensor[(?, 1, 24), float32], %w: Tensor[(24, 24), float32]) {
  let %step = fn (%keys: Tensor[(?, 24), float32], %x) {
    let %scores = nn.softmax(nn.dense(%x, %keys));
    let %y = tanh(nn.dense(nn.matmul(%scores, %keys), %w) + %x);
    (concatenate((%keys, %y)), %y)
  };
  @scan(%step, ones(shape=[1, 24], dtype="float32"), %xs).1
}"""

FIBONACCI = """
def @fibonacci(%n: int32) -> int32 {
  if (%n < 2) { %n } else { @fibonacci(%n - 1) + @fibonacci(%n - 2) }
}
def @main(%n: int32) { @fibonacci(%n) }"""


def lowerings() -> Iterator[Case]:
    yield from map(elements, ("float32", "float64", "int8", "uint32", "int64"))
    params = {"w": weights(8, 3, 3, 3), "d": weights(8, 1, 3, 3), "t": weights(8, 5, 2, 2)}
    yield Case("windows", WINDOWS, [{"x": normal(n, 3, 12, 14)} for n in (1, 3)], params)
    calls = [{"xs": normal(steps, 1, 24)} for steps in (10, 25)]
    yield Case("attention", ATTENTION, calls, {"w": weights(24, 24)}, is_all_native=False)
    yield Case("fibonacci", FIBONACCI, [{"n": np.int32(n)} for n in (5, 18)])


def encodings() -> Iterator[Case]:
    program, params = benchmark("product", I=300, H=170), {"w": weights(170, 300)}
    calls = [{"x": normal(rows, 300)} for rows in (1, 11)]
    for codes in ("int8", "int4", "float16", "bfloat16"):
        yield Case(f"{codes}-weights", program, calls, params, flags=("--weights", codes))


def folder_case(folder: Path) -> Case:
    program = next(p for p in (folder / "program.relay", folder / "model.onnx") if p.exists())
    inputs = folder / "inputs.npz"
    return Case(folder.name, program.resolve(), [dict(np.load(inputs)) if inputs.exists() else {}])


def write_case(case: Case, folder: Path) -> tuple[Words, list[Words]]:
    """Gives the words that name the program with its weights, and those of each call."""
    source: Words = [case.program]
    if isinstance(case.program, str):
        (folder / "main.relay").write_text(case.program)
        source = [folder / "main.relay"]
    source += case.flags
    if case.params:
        np.savez(folder / "params.npz", **case.params)
        source += ["--params", folder / "params.npz"]
    paths = [folder / f"call {index}.npz" for index in range(len(case.calls))]
    for path, arguments in zip(paths, case.calls, strict=True):
        np.savez(path, **arguments)
    return source, [["--inputs", path] for path in paths]


def call(command: list[str], *words: str | Path, **variables: str) -> str:
    result = subprocess.run(
        [*command, *words],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )
    if result.returncode:
        raise Failure(f"{words[0]} ended with {result.returncode}: {result.stderr[:500]}")
    return result.stdout


def compare(found: Path, expected: Path) -> None:
    got, wanted = np.load(found), np.load(expected)
    if set(got) != set(wanted):
        raise Failure(f"the result has the keys {sorted(got)}")
    for key in wanted:
        a, b = got[key], wanted[key]
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            raise Failure(f"{key} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}")
        is_float = b.dtype.kind == "f"
        if not (np.allclose(a, b, 1e-3, 1e-4, equal_nan=True) if is_float else (a == b).all()):
            raise Failure(f"{key} differs from the interpreter's")


def left_to_the_vm(profile: str) -> set[str]:
    """The operators that no kernel ran, and the loops that none did."""
    report = json.loads(profile)
    operators = {row["name"] for row in report["kernels"] if row["ran_by"] == "reference"}
    return operators | {
        f"the loop of line {row['line']}" for row in report["loops"] if not row["native_turns"]
    }


@dataclass
class Checker:
    baton: list[str]
    runner: list[str]
    target: str

    def ship(self, *words: str | Path) -> str:
        return call(self.runner, *words, BATON_CODEGEN="/nonexistent")

    def compare_results(self, source: Words, library: Path, inputs: Words, threads: str) -> None:
        found, expected = library.with_name("found.npz"), library.with_name("expected.npz")
        call(self.baton, "run", *source, *inputs, "--executor", "interp", "--output", expected)
        for count in threads.split():
            self.ship("run", library, *inputs, "--threads", count, "--output", found)
            compare(found, expected)

    def require_kernels(self, library: Path, inputs: Words, allowed: set[str]) -> None:
        if slow := left_to_the_vm(self.ship("profile", library, *inputs, *PROFILED)) - allowed:
            raise Failure(f"{Path(inputs[1]).stem} has no kernel for {', '.join(sorted(slow))}")

    def check(self, case: Case, folder: Path) -> None:
        source, (example, *others) = write_case(case, folder)
        library = folder / "model.so"
        call(self.baton, "compile", *source, *example, "--target", self.target, "-o", library)
        self.compare_results(source, library, example, threads="1 2")
        for inputs in others:
            self.compare_results(source, library, inputs, threads="2")
        jit = call(self.baton, "profile", *source, *example, *PROFILED, "--jit", "always")
        for inputs in [example, *(others[-1:] if case.is_all_native else [])]:
            self.require_kernels(library, inputs, left_to_the_vm(jit))

    def passes(self, case: Case) -> bool:
        try:
            with tempfile.TemporaryDirectory() as folder:
                self.check(case, Path(folder))
        except (Failure, subprocess.TimeoutExpired) as failure:
            print(f"FAIL {case.name}: {failure}", flush=True)
            return False
        return True


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--baton", default=str(ROOT / "build/baton"), help="the one that compiles")
    parser.add_argument("--run", help="the command that runs a .so, if it is another")
    parser.add_argument("--target", default="llvm")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="check just these cases")
    parser.add_argument("folders", nargs="*", type=Path)
    arguments = parser.parse_args()
    cases = [*map(folder_case, arguments.folders), *lowerings(), *benchmarks(), *encodings()]
    cases = [case for case in cases if case.name in (arguments.only or [case.name])]
    baton = [arguments.baton]
    checker = Checker(baton, shlex.split(arguments.run or "") or baton, arguments.target)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(checker.passes, cases))
    print(f"{passed} passed, {len(cases) - passed} failed")
    return 0 if cases and passed == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
