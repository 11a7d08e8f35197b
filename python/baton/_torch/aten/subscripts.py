"""Relay's `x[i, a:b]` and `x with [i, a:b] = v`.

PyTorch applies one subscript at a time, so `table[i, j] = v` replaces an element of a row and then
that row of the table. Such steps are joined here, so that a write costs only what it writes:

    let %row = %table[%i] with [%j] = %v;     =>     %table with [%i, %j] = %v
    %table with [%i] = %row
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from baton._torch.aten.shape import movedim, permute, unsqueeze
from baton._torch.emitter import current
from baton._torch.numbers import calculate
from baton._torch.sizes import Size
from baton._torch.values import Edit, Part, Scalar, Subscripts, Tensor, Value, require, size_of

Index = int | Scalar
EVERY = slice(None)


def on_axes(x: Tensor, subscripts: Mapping[int, Value]) -> Subscripts:
    return tuple(subscripts.get(axis, EVERY) for axis in range(x.rank))


def subscript_text(subscript: Value) -> str:
    if isinstance(subscript, slice):
        step = [] if subscript.step is None else [subscript.step]
        return ":".join(map(subscript_text, [subscript.start, subscript.stop, *step]))
    return "" if subscript is None else str(getattr(subscript, "text", subscript))


def subscripts_text(subscripts: Subscripts) -> str:
    texts = list(map(subscript_text, subscripts))
    while texts[1:] and texts[-1] == ":":
        texts.pop()
    return f"[{', '.join(texts)}]"


def place_of_picks(axes: Sequence[int]) -> int:
    """As in numpy, indices that are apart put their dimensions first."""
    return axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


def picked_axes(subscripts: Subscripts) -> list[int]:
    """The axes of the selection that come from its tensor of indices, if it has one."""
    axes = [axis for axis, each in enumerate(subscripts) if not isinstance(each, slice)]
    depth = sum(each.rank for each in subscripts if isinstance(each, Tensor))
    return [place_of_picks(axes) + inner for inner in range(depth)]


def from_end(index: Index, size: Index) -> Value:
    """Python's index as one that counts from the start."""
    is_negative = calculate("less", index, 0)
    if is_negative is False:
        return index
    return calculate("add", index, calculate("multiply", is_negative, size))


def checked(index: Index, size: Index, message: str) -> Value:
    """The same, of an index that must be in range."""
    index = from_end(index, size)
    fits = calculate("greater_equal", index, 0), calculate("less", index, size)
    require(calculate("logical_and", *fits), message)
    return index


def bounds(window: slice, size: Index) -> tuple[Value, Value]:
    """Where a slice with no step starts and stops, both from 0 to `size`."""

    def clamped(bound: Index, least: Index) -> Value:
        return calculate("maximum", calculate("minimum", from_end(bound, size), size), least)

    start = 0 if window.start is None else clamped(window.start, 0)
    return start, size if window.stop is None else clamped(window.stop, start)


def within(window: slice, size: Index, inner: Value) -> Value:
    """The subscript of an axis that means `[window][inner]`, or None if there is none."""
    if EVERY in (window, inner):
        return inner if window == EVERY else window
    if isinstance(inner, Tensor) or window.step is not None:
        return None
    start, stop = bounds(window, size)
    count = calculate("subtract", stop, start)
    if not isinstance(inner, slice):
        return calculate("add", start, checked(inner, count, "an index is out of range"))
    first, last = (calculate("add", start, bound) for bound in bounds(inner, count))
    return slice(first, last, inner.step)


def joined(x: Tensor, outer: Subscripts, inner: Subscripts) -> Subscripts | None:
    """The subscripts that mean `x[outer][inner]`, but for the place of `picked_axes`."""
    if picked_axes(outer):
        return None
    remaining = iter(inner)
    both = tuple(
        within(each, size_of(x, axis), next(remaining)) if isinstance(each, slice) else each
        for axis, each in enumerate(outer)
    )
    return None if any(each is None for each in both) else both


def is_written(x: Tensor) -> bool:
    source = x.part.whole if x.part else x.permuted.source if x.permuted else None
    return is_written(source) if source else x.is_written


def inverse_order(axes: Sequence[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


def unpermuted(axes: Sequence[int], subscripts: Subscripts) -> tuple[Subscripts, list[int]]:
    """The `inner` and `order` for which `x.permute(axes)[subscripts]` is
    `x[inner].permute(order)`. No subscript is a tensor of indices."""
    kept = [axis for axis, each in zip(axes, subscripts, strict=True) if isinstance(each, slice)]
    return tuple(subscripts[k] for k in inverse_order(axes)), inverse_order(inverse_order(kept))


def with_rank(value: Tensor, rank: int) -> Tensor:
    return value if value.rank >= rank else with_rank(unsqueeze(value, 0), rank)


def read(x: Tensor, subscripts: Subscripts, shape: Sequence[Size]) -> Tensor:
    """Steps are joined only in a tensor that changes. In any other, the optimiser does better
    with single steps, which it can take out of a loop."""
    part = Part(x, subscripts)
    if is_written(x) and not picked_axes(subscripts):
        if x.part and (both := joined(x.part.whole, x.part.subscripts, subscripts)):
            return replace(read(x.part.whole, both, shape), part=part)
        if x.permuted:
            inner, order = unpermuted(x.permuted.axes, subscripts)
            picked = read(x.permuted.source, inner, [shape[k] for k in inverse_order(order)])
            return replace(permute(picked, order), part=part, permuted=None)
    text = current().let(x.text + subscripts_text(subscripts))
    return Tensor(text, x.dtype, tuple(shape), part=part)


def origin(x: Tensor) -> object:
    """Equal for two tensors that were picked in the same way from one."""
    if x.permuted:
        return origin(x.permuted.source), list(x.permuted.axes)
    return (origin(x.part.whole), x.part.subscripts) if x.part else x.text


def write(x: Tensor, subscripts: Subscripts, value: Tensor, adds: bool = False) -> Tensor:
    """`x` with the value, which is broadcast, in place of those elements or added to them."""
    edit = value.edit
    is_nested = edit and not adds and origin(edit.part.whole) == (origin(x), subscripts)
    if edit and is_nested and (both := joined(x, subscripts, edit.part.subscripts)):
        before, after = picked_axes(edit.part.subscripts), picked_axes(both)
        subscripts, value, adds = both, edit.value, edit.adds
        if before != after:
            rank = len(after) + sum(isinstance(each, slice) for each in both)
            value = movedim(with_rank(value, rank), before, after)
    if x.permuted and not picked_axes(subscripts):
        inner, order = unpermuted(x.permuted.axes, subscripts)
        turned = permute(with_rank(value, len(order)), inverse_order(order))
        return permute(write(x.permuted.source, inner, turned, adds), x.permuted.axes)
    target = f"{x.text} with {subscripts_text(subscripts)}"
    text = current().let(f"{target} {'+=' if adds else '='} {value.text}", is_infix=True)
    return Tensor(text, x.dtype, x.shape, edit=Edit(Part(x, subscripts), value, adds))


def as_part(piece: Tensor, x: Tensor, axis: int, subscript: Value) -> Tensor:
    """Notes that a piece, though computed in another way, is this subscript of `x`."""
    return replace(piece, part=Part(x, on_axes(x, {axis: subscript})))
