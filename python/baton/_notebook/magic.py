"""Runs `%%relay` cells, and keeps their variables and Python's the same."""

from __future__ import annotations

import hashlib
import re
import shlex
import shutil
import subprocess
import sys
from typing import Any

from IPython.display import SVG, display
from numpy.typing import NDArray

from baton._errors import ArgumentError, Error
from baton._notebook.channel import Channel, Message, outline

MENTION = re.compile(r"%([A-Za-z_]\w*)")
UNSET = object()


def fingerprint(shape: Any, arrays: list[NDArray[Any]]) -> bytes:
    digest = hashlib.blake2b(repr(shape).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest()


def show_drawing(dot: str) -> None:
    if not shutil.which("dot"):
        print("Graphviz's `dot` would draw this; install it.", dot, sep="\n", file=sys.stderr)
        return
    drawn = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, encoding="utf-8")
    if drawn.returncode:
        print(drawn.stderr, file=sys.stderr)
    else:
        display(SVG(data=drawn.stdout))


class Definition:
    """A `def` of a cell. A call runs its latest version, on arrays, numbers and tuples."""

    def __init__(self, notebook: Notebook, name: str, signature: str) -> None:
        self._notebook, self.name, self.signature = notebook, name, signature

    def __call__(self, *arguments: Any) -> Any:
        return self._notebook.call(self.name, arguments)

    def __repr__(self) -> str:
        return f"@{self.name}: {self.signature}"


class Notebook:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.channel: Channel | None = None
        self.shared: dict[str, bytes] = {}  # the fingerprint of what both sides last had
        self.given: dict[str, Any] = {}  # what Python was last given under each name

    def start(self, flags: list[str]) -> Channel:
        if self.channel:
            self.channel.close()
        self.channel, self.shared = None, {}
        self.channel = Channel(flags)
        return self.channel

    def running(self) -> Channel:
        if self.channel and self.channel.process.poll() is None:
            return self.channel
        return self.start([])

    def restart(self, line: str) -> None:
        """`%relay_reset FLAGS`: forgets all that cells have entered. The flags are the REPL's."""
        self.start(shlex.split(line))

    def run_cell(self, line: str, cell: str) -> None:
        """Runs Relay, and the REPL's commands. `%x` may be an array that Python calls `x`."""
        if line.strip():
            raise Error(f"%%relay takes nothing behind it; start `{line.strip()}` on the next line")
        channel = self.running()
        for name in dict.fromkeys(MENTION.findall(cell)):
            self.take(channel, name)
        # Releases of IPython differ in when they advance `execution_count`.
        title = f"<cell {len(self.shell.history_manager.input_hist_raw) - 1}>"
        # The first line of the cell is the magic's own.
        channel.ask({"cell": f"\n{cell}", "title": title}, [], self.handle)

    def take(self, channel: Channel, name: str) -> None:
        """Binds Python's array of that name, if it is new or has changed."""
        value = self.shell.user_ns.get(name)
        if isinstance(value, list) and value is self.given.get(name):
            return  # a List, which is no tensor
        arrays: list[NDArray[Any]] = []
        shape = outline(value, arrays)
        if shape is not None and (now := fingerprint(shape, arrays)) != self.shared.get(name):
            channel.ask({"bind": name, "value": shape}, arrays, self.handle)
            self.shared[name] = now

    def give(self, name: str, value: Any) -> None:
        """Sets Python's variable, unless that would lose something that is no data."""
        old = self.shell.user_ns.get(name, UNSET)
        is_ours = old is UNSET or old is self.given.get(name, UNSET)
        if not is_ours and (isinstance(value, Definition) or outline(old, []) is None):
            print(f"Python keeps its own `{name}`, a {type(old).__name__}.", file=sys.stderr)
            return
        self.shell.user_ns[name] = self.given[name] = value
        arrays: list[NDArray[Any]] = []
        self.shared[name] = fingerprint(outline(value, arrays), arrays)

    def call(self, name: str, arguments: tuple[Any, ...]) -> Any:
        for argument in arguments:
            if outline(argument, []) is None:
                kind = type(argument).__name__
                raise ArgumentError(f"@{name} takes arrays, numbers and tuples, not this {kind}")
        arrays: list[NDArray[Any]] = []
        results: list[Any] = []

        def handle(message: Message) -> None:
            if message["kind"] == "result":
                results.append(message["value"])
            else:
                self.handle(message)

        self.running().ask({"call": name, "value": outline(arguments, arrays)}, arrays, handle)
        return results[0]

    def handle(self, message: Message) -> None:
        kind, name, text = message["kind"], message.get("name", ""), message.get("text", "")
        if kind == "variable":
            self.give(name, message["value"])
        elif kind == "definition":
            self.give(name, Definition(self, name, text))
        elif kind == "svg":
            display(SVG(data=text))
        elif kind == "dot":
            show_drawing(text)
        else:
            print(text, end="", file=sys.stderr if kind == "warning" else sys.stdout, flush=True)
