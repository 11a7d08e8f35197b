"""Calls the table's rows on a script's values. Rows are pure, so views and writes are done here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from baton._torch import table
from baton._torch.aten import subscripts
from baton._torch.aten.create import arange
from baton._torch.aten.index import index_put
from baton._torch.aten.join import piece_of
from baton._torch.aten.shape import expand_as, flatten, numel, permute, reshape_like
from baton._torch.emitter import Raises, Refused
from baton._torch.pairs import is_complex
from baton._torch.script.heap import Cell, Heap, Owner, Pieces, Sharing, View, cell_of
from baton._torch.table import Alias, Row, Schema
from baton._torch.types import MISSING, leaves
from baton._torch.values import Cut, RunList, Tensor, Value, cast


def call(heap: Heap, schema: Schema, row: Row, arguments: Sequence[Value]) -> Value:
    sharings = [Sharing() for _ in arguments]
    plain = list(map(heap.freeze, arguments, sharings))
    if any(leaf is MISSING for leaf in leaves(plain)):
        return MISSING
    result = table.translate(schema, plain)
    written = [number for number, argument in enumerate(schema.arguments) if argument.is_write]
    if written:
        return write(heap, schema, row, arguments, written, result)
    alias = row.alias
    if alias is Alias.NONE and any(each.alias_info for each in schema.returns):
        alias = Alias.MAYBE
    if alias is Alias.SAME and is_complex(plain[0]) and result is not plain[0]:
        alias = Alias.MAYBE  # `real` and `conj` are views of a complex tensor
    if alias is Alias.SAME and result is plain[0]:
        cell_of(arguments[0]).has_views = True  # as `detach` gives another object for its memory
        return arguments[0]
    if alias in (Alias.NONE, Alias.SAME):
        return heap.thaw(result)
    if alias is Alias.VIEW and isinstance(result, Tensor):
        return view(arguments[0], schema, row, plain, None, result)
    if alias is Alias.VIEW and isinstance(result, list):
        pieces = enumerate(result)
        return heap.new([view(arguments[0], schema, row, plain, *piece) for piece in pieces])
    if alias is Alias.VIEW and isinstance(result, RunList) and result.cut:
        return heap.new(pieces_view(heap, arguments[0], schema, plain, result.cut))
    source = next(n for n, value in enumerate(plain) if not isinstance(value, str))
    if alias is Alias.MAYBE and isinstance(plain[source], list) and len(plain[source]) > 1:
        return heap.thaw(result)  # several tensors were combined
    roots = {root for root in sharings[source].all() if root.is_tensor}
    if alias is not Alias.VIEW:
        roots.add(heap.root(True, Owner.REPEATS if alias is Alias.REPEATS else None))
    return heap.thaw(result, Sharing.vague(roots))


def view(
    base: Cell | View,
    schema: Schema,
    row: Row,
    plain: list[Value],
    piece: int | None,
    first: Tensor,
) -> View:
    def read(whole: Tensor) -> Any:
        result = table.translate(schema, [whole, *plain[1:]])
        return result if piece is None else result[piece]

    def write_back(part: Tensor, whole: Tensor) -> Any:
        if row.write_back is None:
            return write_through(read, part, whole)
        positional, named = table.arrange(schema, table.by_name(schema, [whole, *plain[1:]]))
        return row.write_back(part, *positional, **named)

    cell_of(base).has_views = True
    return View(base, read, write_back, plain[0], first)


def pieces_view(
    heap: Heap, base: Cell | View, schema: Schema, plain: list[Value], how: Cut
) -> Pieces:
    def item(index: Value) -> View:
        place = index
        if how.size is not None:  # a slice has no check of its own
            place = subscripts.checked(index, how.count, "list index out of range")
        read, whole = partial(piece_of, how=how, place=place), heap.read(base)
        return View(base, read, partial(write_through, read), whole, read(whole))

    cell_of(base).has_views = True
    return Pieces(base, lambda whole: table.translate(schema, [whole, *plain[1:]]), how.count, item)


def write_through(read: Any, part: Tensor, whole: Tensor) -> Tensor:
    """Serves any view. Unless it is a subscript or a permutation, the same view of the elements'
    numbers says where each one goes."""
    old = read(whole)
    if old.text == whole.text:
        return part
    if old.part and old.part.whole is whole:
        return subscripts.write(whole, old.part.subscripts, part)
    plain = replace(whole, permuted=None)  # or two permutations would be read as one
    if (turned := read(plain).permuted) and turned.source is plain:
        return permute(part, subscripts.inverse_order(turned.axes))
    places = read(reshape_like(arange(numel(whole)), whole))
    return reshape_like(index_put(flatten(whole), [places], part), whole)


def write(
    heap: Heap,
    schema: Schema,
    row: Row,
    arguments: Sequence[Value],
    written: list[int],
    result: Value,
) -> Value:
    """Finishes `x.add_(y)` or `torch.add(x, y, out=z)`."""
    is_out = schema.arguments[written[0]].is_out
    if len(written) > 1 or not (is_out or written == [0]) or not isinstance(result, Tensor):
        raise Refused(f"Baton lacks this overload of the operator: {schema}")
    target = arguments[written[0]]
    before = heap.read(target)
    if row.alias is Alias.SAME and result is before:
        return target
    if row.alias is Alias.VIEW:
        return reshape_in_place(heap, schema, target, result)
    if not torch.can_cast(*map(partial(getattr, torch), (result.dtype, before.dtype))):
        raise Raises(f"a result of {result.dtype} cannot be written to a tensor of {before.dtype}")
    if is_out and result.shape != before.shape:
        raise Refused("Baton does not resize a tensor that is given as out=; assign the result")
    if result.rank != before.rank:
        raise Raises(f"a result of shape {result.shape} does not fit one of {before.shape}")
    fitted = expand_as(cast(result, before.dtype), before)
    heap.write(target, Tensor(fitted.text, fitted.dtype, fitted.shape, edit=fitted.edit))
    return target


def reshape_in_place(heap: Heap, schema: Schema, target: Cell | View, result: Tensor) -> Value:
    """A view is worked out from its base's shape, which must therefore stay."""
    if isinstance(target, View) or target.has_views:
        name = table.name_of(schema)
        raise Refused(f"Baton cannot follow {name} on a tensor with views; use {name[:-1]}")
    heap.write(target, result)
    return target
