"""How a frontend says that a tuple of the program is a dictionary or a named tuple in Python.

A layout follows a type from the outside in, and None leaves a value as its type has it. For

    def forward(self, x, state: State | None = None) -> dict[str, Tensor]

a frontend writes

    baton.parse(text, params=weights)._with_signatures({"main": Signature(
        arguments={"state": Maybe(Fields(keys=("h", "c"), name="State"))},
        result=Fields(keys=("logits", "weights")),
        defaults={"state": None},
    )})
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from baton._errors import ArgumentError


@dataclass(frozen=True)
class Fields:
    """A tuple. With `keys` it is a dictionary, and with a `name` too, a named tuple."""

    parts: tuple[Layout, ...] = ()  # one for each field, or none if all would be None
    keys: tuple[Hashable, ...] | None = None
    name: str | None = None


@dataclass(frozen=True)
class Items:
    """A List."""

    item: Layout


@dataclass(frozen=True)
class Maybe:
    """An Option."""

    content: Layout


Layout = Fields | Items | Maybe | None


@dataclass(frozen=True)
class Signature:
    """What Python sees of a function beyond its type. The keys are names of parameters."""

    arguments: Mapping[str, Layout] = field(default_factory=dict)
    result: Layout = None
    defaults: Mapping[str, object] = field(default_factory=dict)
    frozen: frozenset[str] = frozenset()  # the weights that training leaves alone


def undress(layout: Layout, value: Any, where: str) -> Any:
    """An argument as plain tuples. What else does not fit is left for its type to refuse."""
    match layout:
        case Maybe(content) if value is not None:
            return undress(content, value, where)
        case Items(item) if isinstance(value, list | tuple):
            return [undress(item, part, f"{where}[{i}]") for i, part in enumerate(value)]
        case Fields(parts, keys):
            if keys is not None and isinstance(value, Mapping):
                if set(value) != set(keys):
                    raise ArgumentError(f"{where} has the keys {list(value)}, not {list(keys)}")
                value = tuple(value[key] for key in keys)
            if parts and isinstance(value, list | tuple) and len(value) == len(parts):
                labels = keys or range(len(parts))
                return tuple(
                    undress(part, inner, f"{where}[{label!r}]")
                    for part, inner, label in zip(parts, value, labels, strict=True)
                )
    return value


def dress(layout: Layout, value: Any) -> Any:
    """A result with its dictionaries and named tuples."""
    match None if value is None else layout:
        case Maybe(content):
            return dress(content, value)
        case Items(item):
            return [dress(item, part) for part in value]
        case Fields(parts, keys, name):
            if parts:
                value = tuple(dress(*pair) for pair in zip(parts, value, strict=True))
            if keys is not None and name is not None:
                return named_tuple(name, keys, value)
            if keys is not None:
                return dict(zip(keys, value, strict=True))
    return value


def named_tuple(name: str, keys: tuple[Hashable, ...], values: tuple[Any, ...]) -> Any:
    return named_tuple_class(name, keys)(*values)


@cache
def named_tuple_class(name: str, keys: tuple[str, ...]) -> Any:
    """No module holds the class, so its instances pickle as the recipe for it."""
    members = {"__slots__": (), "__reduce__": lambda self: (named_tuple, (name, keys, (*self,)))}
    return type(name, (namedtuple(name, keys),), members)
