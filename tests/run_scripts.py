#!/usr/bin/env python3
"""Runs script tests on every executor, and again after `baton print` and `baton compile`.

A script is a .relay file whose comments say what must happen:

    // expect: TEXT          a line of `baton run`'s output; spacing and line breaks are ignored,
                             and decimals compare with a small tolerance
    // expect error: WORDS   the first line of the message blames this line and holds WORDS
    // expect type: LINE     a line of `baton check`'s output
    // flags: ...            more flags for `baton run`
"""

from __future__ import annotations

import argparse
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODES = (["--executor", "interp"], ["--jit", "never"], ["--jit", "always"])
SECONDS = 60
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-4, 1e-6

DIRECTIVE = re.compile(r"//\s*(expect(?: \w+)?|flags):(.*)")
NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
TOKEN = re.compile(rf"{NUMBER}|\w+|\S")


class Failure(Exception):
    """A script did not do what its comments say."""


@dataclass
class Script:
    path: Path
    output: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    errors: list[tuple[int, str]] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


def read_script(path: Path) -> Script:
    script = Script(path)
    text = path.read_bytes().decode(errors="replace")
    for number, line in enumerate(text.split("\n"), start=1):
        if not (match := DIRECTIVE.search(line)):
            continue
        kind, words = match[1], match[2].strip()
        if kind == "expect":
            script.output.append(words)
        elif kind == "expect type":
            script.types.append(words)
        elif kind == "expect error":
            script.errors.append((number, words))
        elif kind == "flags":
            script.flags += shlex.split(words)
        else:
            raise Failure(f"line {number}: `{kind}` is no directive")
    if not (script.output or script.types or script.errors):
        raise Failure("it expects nothing")
    if script.output and script.errors:
        raise Failure("it expects both a result and an error")
    return script


def same_token(got: str, expected: str) -> bool:
    numbers = [token for token in (got, expected) if re.fullmatch(NUMBER, token)]
    if len(numbers) < 2 or all(token.lstrip("-").isdigit() for token in numbers):
        return got == expected
    return math.isclose(
        float(got), float(expected), rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE
    )


def same_output(got: str, expected: str) -> bool:
    a, b = TOKEN.findall(got), TOKEN.findall(expected)
    return len(a) == len(b) and all(map(same_token, a, b))


@dataclass
class Baton:
    program: Path

    def call(self, *words: str | Path, status: int | None = 0) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in words]
        try:
            result = subprocess.run(
                [self.program, *command],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                timeout=SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"`baton {shlex.join(command)}` took over {SECONDS} s") from None
        if status is not None and result.returncode != status:
            raise Failure(
                f"`baton {shlex.join(command)}` ended with {result.returncode}, not {status}\n"
                f"{(result.stderr or result.stdout)[:2000]}"
            )
        return result


def check_types(baton: Baton, script: Script) -> None:
    got = baton.call("check", script.path).stdout
    lines = {"".join(line.split()) for line in got.splitlines()}
    for expected in script.types:
        if "".join(expected.split()) not in lines:
            raise Failure(f"expected the type\n{expected}\nbut got\n{got}")


def check_output(baton: Baton, script: Script, path: Path, mode: list[str], form: str = "") -> None:
    got = baton.call("run", path, *mode, *script.flags).stdout
    expected = "\n".join(script.output)
    if not same_output(got, expected):
        how = " ".join([form, *mode]).strip()
        raise Failure(f"[{how}] expected\n{expected}\nbut got\n{got[:2000]}")


def check_errors(baton: Baton, script: Script, mode: list[str]) -> None:
    """The first expected error opens the report; any others follow in order."""
    report = baton.call("run", script.path, *mode, *script.flags, status=1).stderr
    lines = report.splitlines()
    headlines = lines[:1] + [line for line in lines[1:] if re.match(r"\S.*: error: ", line)]
    for index, (number, words) in enumerate(script.errors):
        pattern = rf"{re.escape(str(script.path))}:{number}:\d+: error: .*{re.escape(words)}"
        if index >= len(headlines) or not re.match(pattern, headlines[index]):
            raise Failure(
                f"[{' '.join(mode)}] expected an error on line {number} with\n{words}\n"
                f"but got\n{report[:2000]}"
            )


def check_printed(baton: Baton, script: Script) -> None:
    text = baton.call("print", script.path).stdout
    with tempfile.TemporaryDirectory() as folder:
        printed = Path(folder, script.path.name)
        printed.write_text(text, encoding="utf-8", errors="surrogateescape")
        if baton.call("print", printed).stdout != text:
            raise Failure("printing the printed program changes it")
        if script.output:
            check_output(baton, script, printed, [], "printed")


def check_compiled(baton: Baton, script: Script) -> None:
    """The compiled file gives the script's result, or its fault word for word."""
    entry = [word for pair in pairwise(script.flags) if pair[0] == "--entry" for word in pair]
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder, "script.bvm")
        made = baton.call("compile", script.path, *entry, "-o", compiled, status=None)
        if script.output:
            if made.returncode:
                raise Failure(f"it does not compile\n{made.stderr[:2000]}")
            for mode in MODES[:2]:
                check_output(baton, script, compiled, mode, "compiled")
            return
        expected = baton.call("run", script.path, *script.flags, status=1).stderr
        got = made.stderr
        if not made.returncode:
            got += baton.call("run", compiled, *script.flags, status=1).stderr
        if got != expected:
            raise Failure(f"[compiled] expected\n{expected[:2000]}\nbut got\n{got[:2000]}")


def check_script(baton: Baton, script: Script) -> None:
    if script.types:
        check_types(baton, script)
    for mode in MODES:
        if script.errors:
            check_errors(baton, script, mode)
        elif script.output:
            check_output(baton, script, script.path, mode)
    if not script.errors:
        check_printed(baton, script)
    if script.output or script.errors:
        check_compiled(baton, script)


def passes(baton: Baton, path: Path) -> bool:
    try:
        check_script(baton, read_script(path))
    except Failure as failure:
        details = str(failure).rstrip().replace("\n", "\n    ")
        report = f"FAIL {os.path.relpath(path)}: {details}\n"
        sys.stdout.buffer.write(report.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--baton", type=Path, default=ROOT / "build/baton", metavar="PATH")
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="scripts, or folders of them"
    )
    arguments = parser.parse_args()
    paths: list[Path] = arguments.paths or [ROOT / "tests/scripts"]
    for path in [arguments.baton, *paths]:
        if not path.exists():
            parser.error(f"{path} does not exist")
    scripts = sorted(
        {
            script
            for path in paths
            for script in (path.rglob("*.relay") if path.is_dir() else [path])
        }
    )
    baton = Baton(arguments.baton.resolve())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(lambda script: passes(baton, script), scripts))
    print(f"{passed} passed, {len(scripts) - passed} failed")
    return 0 if scripts and passed == len(scripts) else 1


if __name__ == "__main__":
    sys.exit(main())
