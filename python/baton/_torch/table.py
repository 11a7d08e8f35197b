"""The table of ATen operators, which both TorchScript and torch.export are translated with.

A row is a function in one of the files of aten/. It takes the operator's arguments as the schema
lists them, defaults included, and returns a value, or a tuple if the schema has several results.
An argument for which it has no parameter is refused, unless it has its default value or the row
`ignores` it. A row changes nothing: `add_` and `add.out` use the row of `add`, and the caller does
the writing.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial, wraps
from typing import Any, TypeVar

from baton._errors import Error
from baton._torch.emitter import Place, Refused, current
from baton._torch.flow import branch
from baton._torch.lists import content, is_none
from baton._torch.pairs import ON_COMPLEX, holds_complex
from baton._torch.promotion import OPERAND_NAMES, Arguments, Promotion, promoted_call
from baton._torch.types import MISSING, leaves, same
from baton._torch.values import (
    AS_REAL,
    Number,
    Option,
    RunList,
    Scalar,
    Tensor,
    Value,
    cast,
    result_dtype,
)

Function = TypeVar("Function", bound=Callable[..., Any])
Schema = Any  # a torch.FunctionSchema

# Arguments that cannot change an element.
IGNORED = {"layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad"}
# What a row ignores if its result depends on no argument.
ALL = ("*",)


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
    promotion: Promotion
    # The names of arguments that cannot change this operator's result. The row does not get them.
    ignores: Collection[str]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.translate)

    def takes(self, *positional: Value, **named: Value) -> bool:
        try:
            self.signature.bind_partial(*positional, **named)
        except TypeError:
            return False
        return True


ROWS: dict[str, Row] = {}


def row(
    *names: str,
    alias: Alias = Alias.NONE,
    write_back: Callable[..., Value] | None = None,
    promotion: Promotion = Promotion.NONE,
    ignores: Collection[str] = (),
) -> Callable[[Function], Function]:
    """A name such as "sum" serves each overload that has no row of its own, as "sum.dim" might."""

    def declare(translate: Function) -> Function:
        for name in names:
            assert name not in ROWS, f"two rows for {name}"
            sharing = Alias.VIEW if write_back else alias
            ROWS[name] = Row(translate, sharing, write_back, promotion, ignores)
        return translate

    return declare


# The rows that calculate: layers and reductions, and element-wise functions of several operands.
layer_row = partial(row, promotion=Promotion.FIRST)
arithmetic_row = partial(row, promotion=Promotion.COMMON)


def first_result(translate: Callable[..., Sequence[Value]]) -> Callable[..., Value]:
    """A row that takes the same arguments as one with several results."""
    return wraps(translate)(lambda *positional, **named: translate(*positional, **named)[0])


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


def by_name(
    schema: Schema, arguments: Sequence[Value], keywords: Mapping[str, Value] | None = None
) -> Arguments:
    """The arguments of a call that may change its result, defaults included."""
    found = find(schema)
    assert found is not None
    given = dict(zip((a.name for a in schema.arguments), arguments, strict=False))
    given.update(keywords or {})
    return {
        a.name: given.get(a.name, a.default_value)
        for a in schema.arguments
        if not (a.is_out or a.name in IGNORED or a.name in found.ignores or found.ignores is ALL)
    }


def arrange(schema: Schema, arguments: Arguments) -> tuple[list[Value], Arguments]:
    """A call's arguments as its row takes them: by position, unless they are keyword-only."""
    found = find(schema)
    assert found is not None
    positional: list[Value] = []
    named: Arguments = {}
    for argument in (each for each in schema.arguments if each.name in arguments):
        name, value = argument.name, arguments[argument.name]
        if argument.kwarg_only and found.takes(*positional, **{name: value}):
            named[name] = value
        elif not argument.kwarg_only and found.takes(*positional, value):
            positional.append(value)
        elif not (argument.has_default_value() and same(value, argument.default_value)):
            raise Refused(f"Baton's {name_of(schema)} does not support the argument `{name}`")
    try:
        found.signature.bind(*positional, **named)
    except TypeError:
        raise Refused(f"Baton lacks this overload of the operator: {schema}") from None
    return positional, named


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
    if len(arguments) > len(schema.arguments) and found.ignores is not ALL:
        raise Refused(f"Baton lacks this overload of the operator: {schema}")

    def call(promoted: Arguments) -> Value:
        positional, named = arrange(schema, promoted)
        return found.translate(*positional, **named)

    given = by_name(schema, arguments, keywords)
    if holds_complex(given) or any(isinstance(leaf, complex) for leaf in leaves(given)):
        return complex_call(schema, found, given)
    if is_called_on_numbers(schema, given):
        given["self"] = cast(given["self"], result_dtype(given["self"], given["other"]))
    result = promoted_call(found.promotion, call, given)
    if isinstance(result, Tensor) and found.alias not in (Alias.VIEW, Alias.SAME):
        # A copy may outlive a write to its source, and must not keep the old source alive.
        return replace(result, part=None, permuted=None)
    return result


def complex_call(schema: Schema, found: Row, arguments: Arguments) -> Value:
    name = pure_name(name_of(schema))
    are_constants = all(isinstance(x, int | float | complex) for x in arguments.values())
    if are_constants and name in ("add", "sub", "mul", "neg"):
        return getattr(operator, name)(*arguments.values())
    if name not in ON_COMPLEX or not any(
        isinstance(x, Tensor | RunList) for x in leaves(arguments)
    ):
        raise Refused(f"Baton's {name} takes no complex numbers; {AS_REAL}")
    positional, named = arrange(schema, arguments)
    return ON_COMPLEX[name](found.translate, *positional, **named)


def is_called_on_numbers(schema: Schema, arguments: Arguments) -> bool:
    """As in `torch.add(1, 2)`, whose result is a tensor."""
    are_numbers = all(isinstance(arguments.get(name), Number) for name in OPERAND_NAMES)
    return are_numbers and str(schema.arguments[0].type) == "Tensor"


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
