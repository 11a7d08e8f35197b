"""What values have in common where branches meet, round a loop, or in a list.

A type is a value in which the classes here stand for the parts that differ: (x, 3) joined with
(y, 3) is (TensorType, 3). The 3 stays a constant. Each part that differs is a *slot*, and becomes a
Relay variable. A *general* type has only slots.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from baton._torch.emitter import Refused, current, tuple_text
from baton._torch.sizes import Size, unknown
from baton._torch.values import (
    NUMBER_DTYPES,
    PART_DTYPES,
    Option,
    RunList,
    Scalar,
    Tensor,
    Value,
    call_text,
    cast,
    type_text,
)

Type = Any


@dataclass(frozen=True)
class Marker:
    name: str


# The value of a variable that is never read on this path, and the item of an empty list.
NOTHING = Marker("nothing")
# The result of an unsupported operator. Translation goes on only to find the others.
MISSING = Marker("missing")


@dataclass(frozen=True)
class TensorType:
    dtype: str
    shape: tuple[Size | None, ...]  # None differs from one value to the next


@dataclass(frozen=True)
class NumberType:
    kind: type


@dataclass(frozen=True)
class ListType:
    item: Type


@dataclass(frozen=True)
class OptionType:
    item: Type


Slot = TensorType | NumberType | ListType | OptionType
Group = tuple | list | dict  # type: ignore[type-arg]


def parts_of(value: Value) -> list[Value]:
    return list(value.values() if isinstance(value, dict) else value)


def keys_of(value: Value) -> Iterable[Any]:
    return value if isinstance(value, dict) else range(len(value))


def rebuild(like: Value, parts: Iterable[Value]) -> Value:
    """A tuple, named tuple, list or dictionary like this one."""
    if isinstance(like, dict):
        return dict(zip(like, parts, strict=True))
    return type(like)(*parts) if hasattr(like, "_fields") else type(like)(parts)


def map_leaves(change: Callable[[Value], Value], value: Value) -> Value:
    if isinstance(value, Group):
        return rebuild(value, [map_leaves(change, part) for part in parts_of(value)])
    return change(value)


def leaves(value: Value) -> Iterator[Value]:
    if isinstance(value, Group):
        for part in parts_of(value):
            yield from leaves(part)
    else:
        yield value


def same(a: Value, b: Value) -> bool:
    """Unlike `==`, it tells 1 from 1.0 and 0.0 from -0.0, and takes NaN for itself."""
    if isinstance(a, Group):
        return is_like(a, b) and all(map(same, parts_of(a), parts_like(a, b)))
    return type(a) is type(b) and (repr(a) == repr(b) if isinstance(a, float) else bool(a == b))


def is_like(a: Value, b: Value) -> bool:
    """Whether both are tuples or lists of one length, or dictionaries with the same keys."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys()
    return any(isinstance(a, k) and isinstance(b, k) for k in (tuple, list)) and len(a) == len(b)


def parts_like(like: Value, value: Value) -> list[Value]:
    return [value[key] for key in like] if isinstance(like, dict) else list(value)


def slot_of(value: Value) -> Type:
    """The type of a value of the run, and anything else as it is."""
    match value:
        case Tensor():
            return TensorType(value.dtype, value.shape)
        case Scalar():
            return NumberType(value.kind)
        case RunList():
            return ListType(value.item)
        case Option():
            return OptionType(value.item)
    return value


def general(value: Value) -> Type:
    """The type that holds nothing of the value itself, as that of a list's items must."""
    if isinstance(value, list):
        return ListType(reduce(join, map(general, value), NOTHING))
    if isinstance(value, Group):
        return rebuild(value, map(general, parts_of(value)))
    if value is None:
        return OptionType(NOTHING)
    if type(value) in NUMBER_DTYPES:
        return NumberType(type(value))
    if not isinstance(slot_of(value), Slot | Marker):
        raise Refused(f"{describe(value)} cannot be a value of the running model")
    return slot_of(value)


def join(a: Type, b: Type) -> Type:
    """The narrowest type of two values or types."""
    if a is MISSING or b is MISSING:
        return MISSING
    if a is NOTHING or b is NOTHING:
        return map_leaves(slot_of, b if a is NOTHING else a)
    if is_like(a, b):
        return rebuild(a, map(join, parts_of(a), parts_like(a, b)))
    if same(a, b):
        return a
    if isinstance(a, str) or isinstance(b, str):
        raise Mismatch(a, b)
    match general(a), general(b):
        case OptionType(left), OptionType(right):
            return OptionType(join(left, right))
        case (OptionType(left), right) | (right, OptionType(left)):
            return OptionType(join(left, right))
        case ListType(left), ListType(right):
            return ListType(join(left, right))
        case NumberType(left), NumberType(right):
            return NumberType(max(left, right, key=[bool, int, float].index))
        case TensorType(dtype, left), TensorType(other_dtype, right):
            if dtype == other_dtype and len(left) == len(right):
                sizes = zip(left, right, strict=True)
                return TensorType(dtype, tuple(m if m == n else None for m, n in sizes))
    raise Mismatch(a, b)


class Mismatch(Refused):
    def __init__(self, a: Type, b: Type) -> None:
        super().__init__(
            f"a variable or a list holds {describe(a)} in one case and {describe(b)} in another; "
            "only sizes may differ, not ranks, element types, strings or keys"
        )


def describe(value: Type) -> str:
    if isinstance(value, dict):
        return f"a dictionary with the keys {list(value)}"
    if isinstance(value, str):
        return f"the string {value!r}"
    slot = slot_of(value)
    return relay_type(slot) if isinstance(slot, Slot) else f"a {type(value).__name__}"


def relay_type(type_: Type) -> str:
    """Of a general type. A dictionary is a tuple of its values."""
    match type_:
        case TensorType(dtype, shape):
            return type_text(dtype, shape)
        case NumberType(kind):
            return NUMBER_DTYPES[kind]
        case ListType(item):
            return f"List[{relay_type(item)}]"
        case OptionType(item):
            return f"Option[{relay_type(item)}]"
    return "()" if isinstance(type_, Marker) else tuple_text(map(relay_type, parts_of(type_)))


def slots(type_: Type) -> list[Type]:
    return [leaf for leaf in leaves(type_) if isinstance(leaf, Slot)]


def fill(type_: Type, texts: Iterable[str]) -> Value:
    """The value that has these variables in its slots."""
    remaining = iter(texts)

    def value_of(leaf: Type) -> Value:
        match leaf:
            case TensorType(dtype, shape):
                sizes = tuple(unknown() if size is None else size for size in shape)
                return Tensor(next(remaining), dtype, sizes)
            case NumberType(kind):
                return Scalar(next(remaining), kind)
            case ListType(item):
                return RunList(next(remaining), item)
            case OptionType(item):
                return Option(next(remaining), item)
        return leaf

    return map_leaves(value_of, type_)


def slot_texts(type_: Type, value: Value) -> list[str]:
    """What a value of this type has for each slot."""
    if isinstance(type_, Group):
        parts = [value] * len(type_) if isinstance(value, Marker) else parts_like(type_, value)
        pairs = zip(parts_of(type_), parts, strict=True)
        return [text for pair in pairs for text in slot_texts(*pair)]
    return [pack(type_, value)] if isinstance(type_, Slot) else []


def pack(type_: Type, value: Value) -> str:
    """A value as one expression of a general type. NOTHING is any value of it."""
    is_filler = isinstance(value, Marker)
    match type_:
        case TensorType(dtype, shape) if is_filler:
            sizes = [size if isinstance(size, int) else 0 for size in shape]
            text = call_text("zeros", shape=sizes, dtype=PART_DTYPES.get(dtype, dtype))
            return tuple_text([text, text]) if dtype in PART_DTYPES else text
        case TensorType():
            return str(value.text)
        case NumberType(kind):
            return cast(0 if is_filler else value, NUMBER_DTYPES[kind]).text
        case ListType(item) | OptionType(item) if type(slot_of(value)) is type(type_):
            if outline(value.item) != outline(item):
                raise Mismatch(value, type_)
            return str(value.text)
        case ListType(item):
            text = "Nil"
            for part in [] if is_filler else reversed(value):
                text = current().let(f"Cons({pack(item, part)}, {text})")
            return text
        case OptionType(item):
            return "None" if is_filler or value is None else f"Some({pack(item, value)})"
        case Marker():
            return "()"
    parts = [value] * len(type_) if is_filler else parts_like(type_, value)
    return tuple_text(map(pack, parts_of(type_), parts))


def outline(type_: Type) -> str:
    """What Relay needs to be equal in two types: all but their sizes."""
    return re.sub(r"\b[0-9]+\b", "?", relay_type(type_))


def unpack(type_: Type, text: str) -> Value:
    """The value of an expression of a general type."""
    if isinstance(type_, Group):
        fields = current().let_fields(text, len(type_)) if type_ else []
        return rebuild(type_, map(unpack, parts_of(type_), fields))
    return fill(type_, [text])


def suggest(value: Value, name: str) -> None:
    """Gives the name to those of a value's variables that have none."""
    for leaf in leaves(value):
        if isinstance(leaf, Tensor | Scalar | RunList | Option):
            current().suggest(leaf.text, name)
