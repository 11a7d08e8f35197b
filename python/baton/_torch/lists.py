"""Lists and optional values, whether translation or only the run knows their length."""

from __future__ import annotations

from dataclasses import replace

from baton._torch.emitter import Raises, current
from baton._torch.flow import counted_loop
from baton._torch.numbers import calculate
from baton._torch.types import (
    NOTHING,
    ListType,
    NumberType,
    TensorType,
    general,
    join,
    pack,
    relay_type,
    unpack,
)
from baton._torch.values import (
    NUMBER_DTYPES,
    Number,
    Option,
    RunList,
    Scalar,
    Tensor,
    Value,
    as_number,
    call_text,
    cast,
    kind_of,
    require,
    size_of,
    unary,
    where,
)

List = list[Value] | RunList
LONGEST = 2**31 - 1


def as_run_list(items: List, type_: ListType | None = None) -> RunList:
    type_ = type_ or general(items)
    if isinstance(items, RunList) and items.item == type_.item:
        return items
    # The annotation lets items differ in their sizes.
    return RunList(current().let(pack(type_, items), relay_type(type_)), type_.item)


def slices(x: Tensor) -> RunList:
    return RunList(current().let(f"@unstack({x.text})"), TensorType(x.dtype, x.shape[1:]), x)


def length(items: List) -> int | Scalar:
    if isinstance(items, list):
        return len(items)
    if items.stacked:
        return size_of(items.stacked, 0)
    return Scalar(current().let(f'cast(@length({items.text}), dtype="int64")'), int)


def position(items: RunList, index: Number) -> str:
    """Python's index as the prelude's, which is an int32 that does not count from the end."""
    if isinstance(index, Scalar):
        from_end = calculate("add", index, length(items))
        counted = where(calculate("less", index, 0), from_end, index)
        index = calculate("maximum", calculate("minimum", as_number(counted), LONGEST), -1)
    elif abs(index) > LONGEST:
        raise Raises("list index out of range")
    elif index < 0:
        return current().let(f"@length({items.text}) - {-index}", is_infix=True)
    return cast(index, "int32").text


def known_position(items: list[Value], index: int) -> int:
    if not -len(items) <= index < len(items):
        raise Raises(f"list index {index} is out of range for {len(items)} items")
    return index


def item(items: List, index: Number) -> Value:
    if isinstance(items, list) and isinstance(index, int):
        return items[known_position(items, index)]
    items = as_run_list(items)
    if items.item is NOTHING:
        raise Raises("list index out of range")
    if items.stacked:
        text = f"{items.stacked.text}[{cast(index, 'int64').text}]"
        return unpack(items.item, current().let(text))
    return unpack(items.item, current().let(f"@nth({items.text}, {position(items, index)})"))


def with_item(items: List, index: Number, value: Value) -> List:
    if isinstance(items, list) and isinstance(index, int):
        changed = list(items)
        changed[known_position(items, index)] = value
        return changed
    type_ = join(general(items), general([value]))
    items = as_run_list(items, type_)
    text = f"@update({items.text}, {position(items, index)}, {pack(type_.item, value)})"
    return RunList(current().let(text), type_.item)


def concatenate(front: List, back: List) -> List:
    if isinstance(front, list) and isinstance(back, list):
        return front + back
    if front == [] or back == []:
        return front or back
    type_ = join(general(front), general(back))
    texts = [
        pack(type_, items) if general(items) == type_ else as_run_list(items, type_).text
        for items in (front, back)
    ]
    return RunList(current().let(f"@concat({', '.join(texts)})"), type_.item)


def reverse(items: List) -> List:
    if isinstance(items, list):
        return items[::-1]
    if items.stacked:
        return slices(unary("reverse", items.stacked, axis=0))
    return RunList(current().let(f"@rev({items.text})"), items.item)


def part(items: List, start: Value, stop: Value, step: Value = 1) -> List:
    """`items[start:stop:step]`."""
    if isinstance(items, list) and not any(isinstance(n, Scalar) for n in (start, stop, step)):
        return items[slice(start, stop, step)]
    if (start, stop, step) == (None, None, -1):
        return reverse(items)
    whole = as_run_list(items)
    if step == 1:
        ends = 0 if start is None else start, LONGEST if stop is None else stop
        text = call_text("list.slice", whole, *(cast(end, "int64") for end in ends))
        return RunList(current().let(text), whole.item)
    bounds = ":".join("" if n is None else cast(n, "int64").text for n in (start, stop, step))
    every = f'arange(0, @length({whole.text}), 1, dtype="int32")'
    index = current().variable("index")
    nth = f"fn ({index}: int32) {{ @nth({whole.text}, {index}) }}"
    return RunList(current().let(f"@map({nth}, @unstack({every}[{bounds}]))"), whole.item)


def repeat(items: List, count: Number) -> List:
    if isinstance(items, list) and isinstance(count, int):
        return items * count
    repeated: List = counted_loop(count, [[]], lambda _, done: [concatenate(done, items)])[0]
    return repeated


def is_none(value: Value) -> bool | Scalar:
    if not isinstance(value, Option):
        return value is None
    if value.item is NOTHING:
        return True
    return Scalar(current().let(f"match ({value.text}) {{ None => True, _ => False }}"), bool)


def content(value: Value) -> Value:
    """Of an optional value, which must not be None."""
    if is_none(value) is True:
        raise Raises("a value is None where it is needed")
    if not isinstance(value, Option):
        return value
    inner = current().variable("some")
    return unpack(
        value.item, current().let(f"match? ({value.text}) {{ Some({inner}) => {inner} }}")
    )


def without_item(items: List, index: Number) -> List:
    if isinstance(items, list) and isinstance(index, int):
        place = known_position(items, index) % len(items)
        return items[:place] + items[place + 1 :]
    items = as_run_list(items)
    count = length(items)
    require(calculate("less", index, count), "list index out of range")
    require(
        calculate("greater_equal", calculate("add", index, count), 0), "list index out of range"
    )
    if index == 0:
        return RunList(current().let(f"@tl({items.text})"), items.item)
    if index == -1:
        return part(items, None, -1)
    return concatenate(part(items, None, index), without_item(part(items, index, None), 0))


def of_numbers(x: Tensor) -> Value:
    """`x.tolist()`."""
    if x.rank == 0:
        return as_number(x)
    x = cast(x, NUMBER_DTYPES[kind_of(x)])
    if x.rank == 1:
        return replace(slices(x), item=NumberType(kind_of(x)))

    def step(t: Scalar, done: List) -> list[Value]:
        return [concatenate(done, [of_numbers(item(slices(x), t))])]

    return counted_loop(size_of(x, 0), [[]], step)[0]
