"""TorchScript's operators on tuples, lists, dictionaries, strings and optional values.

Unlike the rows of the ATen table, these get references, so that an item keeps its identity.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

from baton._torch import lists
from baton._torch.aten.create import tensor
from baton._torch.aten.elementwise import extreme
from baton._torch.aten.reduce import place_of, reduction, sort, total
from baton._torch.emitter import Raises, Refused
from baton._torch.numbers import calculate, convert, negate
from baton._torch.script.heap import Cell, Heap, Sharing, View, pieces_of
from baton._torch.types import NumberType, leaves
from baton._torch.values import (
    NUMBER_DTYPES,
    Number,
    Option,
    RunList,
    Scalar,
    Tensor,
    Value,
    as_number,
    compare,
    require,
)

Function = TypeVar("Function", bound=Callable[..., Any])
BUILTINS: dict[str, Callable[..., Value]] = {}


def builtin(*names: str) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        BUILTINS.update(dict.fromkeys(names, function))
        return function

    return declare


class Message(str):
    """A string with a gap for a value of the run. It serves only to be raised or printed."""


def opened(heap: Heap, value: Value) -> Any:
    return heap.read(value) if isinstance(value, Cell | View) else value


def known(value: Value, what: str) -> Any:
    for leaf in leaves(value):
        if isinstance(leaf, Cell | View | Tensor | Scalar | RunList | Option | Message):
            raise Refused(f"{what} must be known before the model runs")
    return value


def is_known(heap: Heap, *operands: Value) -> bool:
    """Whether a list operation on these can be done while translating, with no Relay code."""
    return not any(isinstance(opened(heap, each), RunList | Scalar) for each in operands)


def on_lists(
    heap: Heap, operation: Callable[..., Value], operands: list[Value], *numbers: Value
) -> tuple[Value, frozenset[Any]]:
    """The content that an operation gives, and the roots of what a RunList then holds."""
    if is_known(heap, *operands, *numbers):
        return operation(*(opened(heap, each) for each in operands), *numbers), frozenset()
    sharing = Sharing()
    result = operation(*(heap.freeze(each, sharing) for each in operands), *numbers)
    return heap.thaw_inside(result, Sharing.vague(sharing.inner())), sharing.inner()


def derive(heap: Heap, operation: Callable[..., Value], operands: list[Value], *n: Value) -> Cell:
    content, held = on_lists(heap, operation, operands, *n)
    return heap.new(list(content) if isinstance(content, list) else content, held=held)


def change(heap: Heap, operation: Callable[..., Value], operands: list[Value], *n: Value) -> Value:
    heap.write(operands[0], *on_lists(heap, operation, operands, *n))
    return operands[0]


def inside(heap: Heap, container: Value, pick: Callable[[Value], Value]) -> Value:
    """An item picked at run time, which may therefore share memory with any of the items."""
    sharing = Sharing()
    part = pick(heap.freeze(container, sharing))
    return heap.thaw(part, Sharing.vague(sharing.inner()))


@builtin("len")
def length(heap: Heap, container: Value) -> Value:
    if pieces := pieces_of(container):
        return pieces.count
    content = opened(heap, container)
    return lists.length(content) if isinstance(content, RunList) else len(content)


@builtin("Bool")
def is_filled(heap: Heap, container: Value) -> Value:
    return convert(length(heap, container), bool)


@builtin("__getitem__", "select", "prim::TupleIndex")
def item(heap: Heap, container: Value, index: Value) -> Value:
    if pieces := pieces_of(container):
        return pieces.item(index)
    content = opened(heap, container)
    if isinstance(content, dict):
        if known(index, "a dictionary's key") not in content:
            raise Raises(f"KeyError: {index!r}")
        return content[index]
    if is_known(heap, container, index):
        return lists.item(list(content), index)
    return inside(heap, container, lambda items: lists.item(as_list(items), index))


def as_list(items: Value) -> Value:
    return list(items) if isinstance(items, tuple) else items


@builtin("_set_item")
def set_item(heap: Heap, container: Cell, index: Value, value: Value) -> Value:
    content = heap.read(container)
    if isinstance(value, Cell | View) and is_known(heap, container, index):
        is_there = not isinstance(content, dict) or index in content
        if is_there and item(heap, container, index) is value:
            return container  # as after `xs[0] += 1`
    if isinstance(content, dict):
        heap.write(container, content | {known(index, "a dictionary's key"): value})
        return container
    operands = [container, heap.new([value])]
    return change(heap, lambda items, new, at: lists.with_item(items, at, new[0]), operands, index)


@builtin("extend", "add_")
def extend(heap: Heap, items: Cell, more: Value) -> Value:
    return change(heap, lists.concatenate, [items, more])


@builtin("append")
def append(heap: Heap, items: Cell, value: Value) -> Value:
    return extend(heap, items, heap.new([value]))


@builtin("insert")
def insert(heap: Heap, items: Cell, index: Number, value: Value) -> None:
    def inserted(old: lists.List, new: lists.List, at: Number) -> lists.List:
        parts = [[] if at == 0 else lists.part(old, None, at), new, lists.part(old, at, None)]
        return reduce(lists.concatenate, parts)

    change(heap, inserted, [items, heap.new([value])], index)


@builtin("pop", "Delete")
def pop(heap: Heap, container: Cell, index: Value, *default: Value) -> Value:
    content = heap.read(container)
    if isinstance(content, dict):
        if default and known(index, "a dictionary's key") not in content:
            return default[0]
        value = item(heap, container, index)
        heap.write(container, {key: part for key, part in content.items() if key != index})
        return value
    value = item(heap, container, index)
    change(heap, lists.without_item, [container], index)
    return value


@builtin("add")
def add(heap: Heap, a: Value, b: Value) -> Value:
    if isinstance(a, str):
        return Message(a + b) if Message in (type(a), type(b)) else a + b
    return derive(heap, lists.concatenate, [a, b])


@builtin("mul")
def repeat(heap: Heap, a: Value, b: Value) -> Value:
    items, count = (b, a) if isinstance(a, int | Scalar) else (a, b)
    return derive(heap, lists.repeat, [items], count)


@builtin("mul_")
def repeat_in_place(heap: Heap, items: Cell, count: Number) -> Value:
    return change(heap, lists.repeat, [items], count)


@builtin("slice")
def part(heap: Heap, items: Value, *bounds: Value) -> Value:
    if isinstance(items, str):
        return known(items, "a string")[slice(*known(bounds, "the bounds of a string's slice"))]
    return derive(heap, lists.part, [items], *bounds)


@builtin("list", "copy")
def copy(heap: Heap, container: Value) -> Value:
    if pieces := pieces_of(container):
        return heap.new(pieces)
    return derive(heap, lambda content: content, [container])


@builtin("dict")
def dictionary(heap: Heap, source: Value = ()) -> Value:
    content = opened(heap, source)
    if isinstance(content, RunList):
        raise Refused("a dictionary's keys must be known before the model runs")
    return heap.new({known(key, "a dictionary's key"): v for key, v in dict(content).items()})


builtin("reverse")(lambda heap, items: change(heap, lists.reverse, [items]))
builtin("clear")(lambda heap, cell: heap.write(cell, {} if type(heap.read(cell)) is dict else []))
builtin("keys")(lambda heap, cell: heap.new(list(heap.read(cell))))
builtin("values")(lambda heap, cell: heap.new(list(heap.read(cell).values())))
builtin("items")(lambda heap, cell: heap.new(list(heap.read(cell).items())))
builtin("update")(lambda heap, cell, more: heap.write(cell, heap.read(cell) | heap.read(more)))


@builtin("get")
def get(heap: Heap, cell: Cell, key: Value, default: Value = None) -> Value:
    return heap.read(cell).get(known(key, "a dictionary's key"), default)


@builtin("setdefault")
def set_default(heap: Heap, cell: Cell, key: Value, default: Value) -> Value:
    return item(heap, set_item(heap, cell, key, get(heap, cell, key, default)), key)


def numbers_of(items: RunList) -> Tensor:
    if not isinstance(items.item, NumberType):
        raise Refused("of the lists whose length varies, only those of numbers support this")
    return tensor(items, dtype=NUMBER_DTYPES[items.item.kind])


def equal(a: Value, b: Value) -> Value:
    """Of plain values."""
    if isinstance(a, RunList) or isinstance(b, RunList):
        raise Refused("lists can be compared only if their lengths are known before the model runs")
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and reduce(
            partial(calculate, "logical_and"), map(equal, a, b), True
        )
    if isinstance(a, Number) and isinstance(b, Number):
        return calculate("equal", a, b)
    return bool(operator.eq(*known((a, b), "what is compared here")))


builtin("eq")(lambda heap, a, b: equal(heap.freeze(a), heap.freeze(b)))
builtin("ne")(lambda heap, a, b: negate(equal(heap.freeze(a), heap.freeze(b))))


@builtin("__contains__")
def contains(heap: Heap, container: Value, value: Value) -> Value:
    content = opened(heap, container)
    if isinstance(content, RunList):
        return as_number(reduction("any", compare("equal", numbers_of(content), value)))
    if isinstance(content, dict | str):
        return known(value, "a key") in content
    matches = (equal(heap.freeze(each), heap.freeze(value)) for each in content)
    return reduce(partial(calculate, "logical_or"), matches, False)


def fold(name: str, step: str, start: Number | None, heap: Heap, items: Value) -> Value:
    """Python's sum, any, all, max or min of a list."""
    content = heap.read(items)
    if isinstance(content, RunList):
        numbers = numbers_of(content)
        return as_number(reduction(name, numbers if name not in ("any", "all") else ~~numbers))
    if start is None:
        return extreme(step, content)
    numbers_now = [convert(n, bool) for n in content] if type(start) is bool else content
    return reduce(partial(calculate, step), numbers_now, start)


builtin("sum")(partial(fold, "sum", "add", 0))
builtin("any")(partial(fold, "any", "logical_or", False))
builtin("all")(partial(fold, "all", "logical_and", True))
builtin("prim::max")(partial(fold, "max", "maximum", None))
builtin("prim::min")(partial(fold, "min", "minimum", None))


def in_order(items: lists.List, descending: bool = False) -> Value:
    if isinstance(items, list) and not any(isinstance(each, Scalar) for each in items):
        return sorted(known(items, "what is sorted, unless it is numbers,"), reverse=descending)
    return lists.of_numbers(sort(numbers_of(lists.as_run_list(items)), 0, descending)[0])


@builtin("sorted")
def sorted_list(heap: Heap, items: Cell) -> Value:
    return heap.thaw(in_order(heap.freeze(items)))


@builtin("sort")
def sort_list(heap: Heap, items: Cell, descending: Value) -> None:
    heap.write(items, in_order(heap.freeze(items), descending))


@builtin("index")
def index_of(heap: Heap, items: Value, value: Value, *bounds: Value) -> Value:
    content = heap.freeze(items)
    if isinstance(content, str | list) and not any(
        isinstance(x, Scalar) for x in [*content, value]
    ):
        require(known(value, "what is searched for") in known(content, "a list"), "no such item")
        return content.index(value, *known(bounds, "a bound"))
    matches = compare("equal", numbers_of(lists.as_run_list(content)), value)
    require(reduction("any", matches), "the value is not in the list")
    return as_number(place_of("max", matches))


@builtin("remove")
def remove(heap: Heap, items: Cell, value: Value) -> None:
    pop(heap, items, index_of(heap, items, value))


@builtin("count")
def count_of(heap: Heap, items: Value, value: Value, *bounds: Value) -> Value:
    if isinstance(items, str):
        return string_method("count", heap, items, value, *bounds)
    return as_number(
        total(compare("equal", numbers_of(lists.as_run_list(heap.read(items))), value))
    )


def text_of(heap: Heap, value: Value) -> str:
    """As an error message has it."""
    value = heap.freeze(value)
    try:
        return str(known(value, ""))
    except Refused:
        return Message(value if isinstance(value, str) else "?")


builtin("str")(text_of)


@builtin("format", "percentFormat")
def format_text(heap: Heap, pattern: str, *values: Value) -> str:
    texts = [text_of(heap, value) for value in values]
    pieces = pattern.split("{}")
    text = "".join(piece + part for piece, part in zip(pieces, [*texts, ""], strict=False))
    is_exact = len(pieces) == len(texts) + 1 and all(type(each) in (str, int) for each in values)
    return text if is_exact else Message(text)


def string_method(name: str, heap: Heap, *operands: Value) -> Value:
    text, *rest = known([heap.freeze(each) for each in operands], "a string")
    return heap.thaw(getattr(text, name)(*rest))


for word in ("lower", "upper", "startswith", "endswith", "strip", "join", "replace", "split"):
    builtin(word)(partial(string_method, word))


def content_of(heap: Heap, value: Value) -> Value:
    """Of an optional value that is not None."""
    if isinstance(opened(heap, value), Option):
        return inside(heap, value, lists.content)
    return value


@builtin("_unwrap_optional")
def unwrap(heap: Heap, value: Value) -> Value:
    require(negate(is_same(heap, value, None)), "a value is None where it is needed")
    return content_of(heap, value)


def is_same(heap: Heap, a: Value, b: Value) -> Value:
    if a is None or b is None:
        other = b if a is None else a
        return lists.is_none(other.state.value if isinstance(other, Cell) else other)
    if isinstance(a, Cell | View) and isinstance(b, Cell | View) and a is not b:
        sharings = Sharing(), Sharing()
        heap.freeze(a, sharings[0]), heap.freeze(b, sharings[1])
        is_exact = View in (type(a), type(b))
        if not is_exact and sharings[0].all() & sharings[1].all():
            raise Refused("only the run could tell whether these two are the same object")
        return False
    return a is b or (type(a) is type(b) and known(a, "an operand of `is`") == b)
