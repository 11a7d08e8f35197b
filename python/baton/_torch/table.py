"""The table of ATen operators, which both TorchScript and torch.export are translated with.

A row is a function in one of the files of aten/. It takes the operator's arguments as the schema
lists them, defaults included, and returns a value, or a tuple if the schema has several results.
It changes nothing: `add_` and `add.out` use the row of `add`, and the caller does the writing.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from baton._errors import Error
from baton._torch.emitter import Place, Refused, current
from baton._torch.flow import branch
from baton._torch.lists import content, is_none
from baton._torch.types import MISSING, leaves
from baton._torch.values import Option, Scalar, Value

Function = TypeVar("Function", bound=Callable[..., Any])
Schema = Any  # a torch.FunctionSchema

# Arguments that cannot change an element.
IGNORED = {"layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad"}


class Alias(Enum):
    """How PyTorch's result shares memory with the operands, which decides what a write does."""

    NONE = auto()
    VIEW = auto()  # always some elements of the first, each at most once
    SAME = auto()  # the first itself if the row returns that, and otherwise a copy
    MAYBE = auto()  # a view or a copy, as the strides have it
    REPEATS = auto()  # a view that may hold one element in several places


@dataclass(frozen=True)
class Row:
    translate: Callable[..., Value]
    alias: Alias
    # For a view: `write_back(view, *arguments)` is the first argument with that view in it.
    write_back: Callable[..., Value] | None


ROWS: dict[str, Row] = {}


def row(
    *names: str, alias: Alias = Alias.NONE, write_back: Callable[..., Value] | None = None
) -> Callable[[Function], Function]:
    """A name such as "sum" serves each overload that has no row of its own, as "sum.dim" might."""

    def declare(translate: Function) -> Function:
        for name in names:
            assert name not in ROWS, f"two rows for {name}"
            ROWS[name] = Row(translate, Alias.VIEW if write_back else alias, write_back)
        return translate

    return declare


def name_of(schema: Schema) -> str:
    return str(schema.name).removeprefix("aten::")


def pure_name(name: str) -> str:
    """`add` for `add_`, and `__and__` for `__iand__`."""
    if name.endswith("__"):
        return name if name in ROWS else name.replace("__i", "__", 1)
    return name.removesuffix("_")


def find(schema: Schema) -> Row | None:
    name = pure_name(name_of(schema))
    return ROWS.get(f"{name}.{schema.overload_name or 'default'}") or ROWS.get(name)


def arrange(
    schema: Schema, arguments: Sequence[Value], keywords: Mapping[str, Value] | None = None
) -> tuple[list[Value], dict[str, Value]]:
    """A call's arguments as its row takes them: by position, unless they are keyword-only."""
    given = dict(zip((a.name for a in schema.arguments), arguments, strict=False))
    given.update(keywords or {})
    positional, named = [], {}
    for argument in schema.arguments:
        if argument.name in IGNORED or argument.is_out:
            continue
        value = given.get(argument.name, argument.default_value)
        if argument.kwarg_only:
            named[argument.name] = value
        else:
            positional.append(value)
    return positional + list(arguments[len(schema.arguments) :]), named


def translate(
    schema: Schema, arguments: Sequence[Value], keywords: Mapping[str, Value] | None = None
) -> Value:
    """Emits a call of an operator that has a row."""
    found = find(schema)
    assert found is not None
    if found.alias is Alias.NONE:
        for place, (value, declared) in enumerate(zip(arguments, schema.arguments, strict=False)):
            if isinstance(value, Option) or (
                isinstance(value, Scalar) and is_flag(declared, schema)
            ):
                return both_ways(schema, arguments, keywords, place)
    if any(isinstance(leaf, Option) for leaf in leaves(list(arguments))):
        raise Refused("whether this argument is None must be known before the model runs")
    positional, named = arrange(schema, arguments, keywords)
    try:
        inspect.signature(found.translate).bind(*positional, **named)
    except TypeError:
        raise Refused(f"Baton lacks this form of the operator: {schema}") from None
    return found.translate(*positional, **named)


def is_flag(argument: Any, schema: Schema) -> bool:
    return str(argument.type) == "bool" and str(schema.arguments[0].type) == "Tensor"


def both_ways(
    schema: Schema, arguments: Sequence[Value], keywords: Mapping[str, Value] | None, place: int
) -> Value:
    """Branches on a flag or an optional value, since rows take those as constants."""

    def given(value: Value) -> Value:
        return translate(schema, [*arguments[:place], value, *arguments[place + 1 :]], keywords)

    value = arguments[place]
    if isinstance(value, Option):
        return branch(is_none(value), lambda: given(None), lambda: given(content(value)))
    return branch(value, lambda: given(True), lambda: given(False))


class Unsupported:
    """Gathers the operators that have no row, so that one error lists them all."""

    def __init__(self) -> None:
        self.places: dict[str, dict[Place | None, None]] = {}

    def note(self, name: str) -> Value:
        """Returns MISSING, which stands for the result, and for whatever is made from that."""
        self.places.setdefault(name, {})[current().place] = None
        return MISSING

    def check(self) -> None:
        if not self.places:
            return
        names = sorted(self.places)
        message = f"unsupported operator{'s' * (len(names) > 1)}: {', '.join(names)}"
        notes = [
            report(place, f"note: {name} is used here")
            for name in names
            for place in self.places[name]
        ]
        raise error_at(next(iter(self.places[names[0]])), message, notes)


def report(place: Place | None, text: str) -> str:
    if place is None:
        return text
    quoted = f"\n{place.line:5} | {place.text.strip()}" if place.text.strip() else ""
    return f"{place.path}:{place.line}: {text}{quoted}"


def error_at(place: Place | None, message: str, notes: Sequence[str] = ()) -> Error:
    text = "\n".join([report(place, f"error: {message}"), *notes])
    return Error(message, place.path if place else None, place.line if place else None, None, text)
