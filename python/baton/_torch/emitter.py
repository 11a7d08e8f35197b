"""Collects Relay statements as a translation makes them, and lays them out as text.

A variable is a placeholder inside the text of expressions until its function is rendered. So it can
be named after it is made, one that is used once goes into its user, and an unused one is left out.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from baton._errors import Error

PLACEHOLDER = re.compile("\x01[0-9]+\x02")
PRELUDE_CALL = re.compile(r"@(\w+)\(")
LIST_OPERATORS = {"concat", "length", "nth", "rev", "stack", "update"}
# An expression of more characters gets a statement of its own.
LONGEST_OPERAND = 72


@dataclass(frozen=True)
class Place:
    """A line of Python, with its text if that is known."""

    path: str
    line: int
    text: str = ""

    def comment(self) -> str:
        quoted = f": {one_line(self.text)}" if self.text.strip() else ""
        return f"// line {self.line} {json.dumps(self.path)}{quoted}"


class Problem(Exception):
    """Stops a translation at the current place."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
        self.place = current().place


class Refused(Problem):
    """Baton cannot express this."""


class Raises(Problem):
    """PyTorch would raise an exception here. In a branch, that becomes a fault of the run."""


@dataclass
class Block:
    statements: list[Statement] = field(default_factory=list)
    result: str = "()"


@dataclass
class Statement:
    """`let targets = parts`, where the parts are text and nested blocks."""

    targets: Sequence[str]
    parts: Sequence[str | Block]
    place: Place | None
    annotation: str | None = None
    takes_apart: bool = False
    has_effect: bool = False
    is_infix: bool = False


class Emitter:
    """The body of one function. Translation adds to the one that is `current`."""

    def __init__(self) -> None:
        self.body = self.open = Block()
        self.place: Place | None = None
        self.names: dict[str, str | None] = {}

    def variable(self, name: str | None = None) -> str:
        placeholder = f"\x01{len(self.names)}\x02"
        self.names[placeholder] = name
        return placeholder

    def suggest(self, text: str, name: str) -> None:
        """Names the text, if it is a variable that has no name yet."""
        if self.names.get(text, name) is None:
            self.names[text] = name

    def add(self, statement: Statement) -> None:
        self.open.statements.append(statement)

    def let(self, text: str, annotation: str | None = None, is_infix: bool = False) -> str:
        target = self.variable()
        self.add(Statement([target], [text], self.place, annotation, is_infix=is_infix))
        return target

    def let_fields(self, text: str, count: int) -> list[str]:
        targets = [self.variable() for _ in range(count)]
        self.add(Statement(targets, [text], self.place, takes_apart=True))
        return targets

    def effect(self, text: str) -> None:
        self.add(Statement([], [text], self.place, has_effect=True))

    @contextmanager
    def block(self, block: Block | None = None) -> Iterator[Block]:
        """Sends statements to a new block, or to the end of an earlier one."""
        outer, place = self.open, self.place
        self.open = block or Block()
        try:
            yield self.open
        finally:
            self.open, self.place = outer, place

    @contextmanager
    def active(self) -> Iterator[Emitter]:
        token = CURRENT.set(self)
        try:
            yield self
        finally:
            CURRENT.reset(token)


CURRENT: ContextVar[Emitter] = ContextVar("emitter")


def current() -> Emitter:
    return CURRENT.get()


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def quote(text: str) -> str:
    return json.dumps(one_line(text), ensure_ascii=False)


def spell(name: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", name, re.ASCII)
    return f"%{name}" if plain else f"%{json.dumps(name, ensure_ascii=False)}"


def tuple_text(fields: Iterable[str]) -> str:
    texts = list(fields)
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def prune(block: Block, uses: Counter[str]) -> None:
    """Drops what nothing uses and counts the uses of the rest."""
    uses.update(PLACEHOLDER.findall(block.result))
    kept = []
    for statement in reversed(block.statements):
        if has_effect(statement) or any(uses[target] for target in statement.targets):
            kept.append(statement)
            for part in statement.parts:
                if isinstance(part, Block):
                    prune(part, uses)
                else:
                    uses.update(PLACEHOLDER.findall(part))
    block.statements = kept[::-1]


def has_effect(statement: Statement) -> bool:
    blocks = (part for part in statement.parts if isinstance(part, Block))
    return statement.has_effect or any(has_effect(s) for b in blocks for s in b.statements)


class Renderer:
    """Writes one function's body. `exact` has the names that its parameters must keep."""

    def __init__(
        self, emitter: Emitter, uses: Counter[str], exact: dict[str, str], functions: set[str]
    ) -> None:
        self.functions = functions
        self.names = emitter.names
        self.uses = uses
        self.spelt = {variable: spell(name) for variable, name in exact.items()}
        self.taken = set(exact.values())
        self.suffixes: Counter[str] = Counter()
        self.place: Place | None = None
        self.lines: list[str] = []

    def name(self, variable: str) -> str:
        if variable not in self.spelt:
            name = stem = self.names[variable] or "v"
            while name in self.taken:
                self.suffixes[stem] += 1
                name = f"{stem}_{self.suffixes[stem]}"
            self.taken.add(name)
            self.spelt[variable] = spell(name)
        return self.spelt[variable]

    def prelude_call(self, found: re.Match[str]) -> str:
        """A function of the program hides the prelude's, though not the operator behind that."""
        if found[1] not in self.functions:
            return found[0]
        if found[1] not in LIST_OPERATORS:
            raise Error(f"a method named `{found[1]}` would hide Relay's function; rename it")
        return f"list.{found[1]}("

    def write(self, indent: str, text: str) -> None:
        text = PRELUDE_CALL.sub(self.prelude_call, text)
        self.lines.append(indent + PLACEHOLDER.sub(lambda found: self.name(found[0]), text))

    def move_to(self, place: Place | None, indent: str) -> None:
        if place is not None and place != self.place:
            self.lines.append(indent + place.comment())
            self.place = place

    def block(self, block: Block, indent: str) -> None:
        statements = self.nested(block)
        last = statements[-1] if statements else None
        is_tail = last is not None and self.pattern(last) == block.result and not last.annotation
        for statement in statements:
            self.statement(statement, indent, is_tail and statement is last)
        if not is_tail:
            self.write(indent, block.result)

    def pattern(self, statement: Statement) -> str:
        if statement.takes_apart:
            return tuple_text(t if self.uses[t] else "_" for t in statement.targets)
        return statement.targets[0] if statement.targets else ""

    def statement(self, statement: Statement, indent: str, is_tail: bool) -> None:
        self.move_to(statement.place, indent)
        annotation = f": {statement.annotation}" if statement.annotation else ""
        is_bound = statement.targets and not is_tail
        line = f"let {self.pattern(statement)}{annotation} = " if is_bound else ""
        for part in statement.parts:
            if isinstance(part, Block):
                self.write(indent, line + "{")
                self.block(part, indent + "  ")
                line = "}"
            else:
                line += part
        self.write(indent, line + ("" if is_tail else ";"))

    def nested(self, block: Block) -> list[Statement]:
        """Puts each nameless value into its one user, if that is made from the same line."""
        kept: dict[int, Statement] = {}
        operands: dict[str, tuple[int, str]] = {}
        for position, statement in enumerate(block.statements):
            first = statement.parts[0]
            assert isinstance(first, str)

            def operand(found: re.Match[str], place: Place | None = statement.place) -> str:
                at, text = operands.get(found[0], (-1, ""))
                if at < 0 or kept[at].place != place:
                    return found[0]
                return f"({text})" if kept.pop(at).is_infix and needs_parentheses(found) else text

            first = PLACEHOLDER.sub(operand, first)
            statement.parts = [first, *statement.parts[1:]]
            kept[position] = statement
            if statement.has_effect:
                operands.clear()
            elif self.is_operand(statement) and len(first) <= LONGEST_OPERAND:
                operands[statement.targets[0]] = position, first
        return list(kept.values())

    def is_operand(self, statement: Statement) -> bool:
        if statement.takes_apart or statement.annotation or len(statement.parts) > 1:
            return False
        return all(self.uses[t] == 1 and self.names[t] is None for t in statement.targets)


def needs_parentheses(found: re.Match[str]) -> bool:
    before, after = found.string[: found.start()].rstrip(), found.string[found.end() :]
    return before[-1:] not in "([,:" or after[:1] not in ")],:"
