"""Joining tensors, and cutting one into pieces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from baton._torch import lists
from baton._torch.aten.index import narrow, select, slice_of
from baton._torch.aten.shape import at_least_matrix, at_least_vector, known_length, movedim
from baton._torch.aten.subscripts import Index, as_part
from baton._torch.emitter import Raises, current
from baton._torch.flow import branch, counted_loop
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of, common, constant, total, unknown, with_size
from baton._torch.table import Alias, row
from baton._torch.types import TensorType, fill
from baton._torch.values import (
    Cut,
    RunList,
    Scalar,
    Tensor,
    Value,
    call_text,
    cast,
    op,
    require,
    result_dtype,
    size_of,
)

Tensors = Sequence[Tensor] | RunList
# Past so many pieces, a list is made when the model runs.
MOST_PIECES = 32


def promoted(tensors: Sequence[Tensor], what: str) -> list[Tensor]:
    if not tensors:
        raise Raises(f"{what} expects a list that is not empty")
    dtype = result_dtype(*{x.dtype: replace(x, shape=()) for x in tensors}.values())
    return [cast(x, dtype) for x in tensors]


def of_one_rank(tensors: Sequence[Tensor], what: str) -> Sequence[Tensor]:
    if len({x.rank for x in tensors}) > 1:
        raise Raises(f"{what} got tensors of different ranks")
    return tensors


def some_item(tensors: RunList, what: str) -> Tensor:
    """A description of any item. PyTorch refuses an empty list, which Relay would take."""
    message = f"{what} expects a list that is not empty"
    require(isinstance(tensors.item, TensorType), message)
    require(calculate("greater", lists.length(tensors), 0), message)
    item: Tensor = fill(tensors.item, [current().variable("item")])
    return item


@row("stack")
def stack(tensors: Tensors, dim: int = 0) -> Tensor:
    if isinstance(tensors, RunList):
        item = some_item(tensors, "stack")
        return movedim(op("@stack", [tensors], item.dtype, (unknown(), *item.shape)), 0, dim)
    tensors = of_one_rank(promoted(tensors, "stack"), "stack")
    shape = [common(sizes) for sizes in zip(*(x.shape for x in tensors), strict=True)]
    axis = axis_of(dim, len(shape) + 1)
    shape.insert(axis, len(tensors))
    return op("stack", [tensors], tensors[0].dtype, shape, axis=axis)


@row("cat", "concat", "concatenate")
def cat(tensors: Tensors, dim: int = 0) -> Tensor:
    if isinstance(tensors, RunList):
        return cat_run_list(tensors, dim)
    # PyTorch lets an empty vector join tensors of any rank, and its element type counts.
    tensors = promoted(tensors, "cat")
    tensors = of_one_rank([x for x in tensors if x.shape != (0,)] or tensors[:1], "cat")
    axis = axis_of(dim, tensors[0].rank)
    columns = enumerate(zip(*(x.shape for x in tensors), strict=True))
    shape = [total(sizes) if place == axis else common(sizes) for place, sizes in columns]
    if len(tensors) == 1:
        return tensors[0]
    return op("concatenate", [tensors], tensors[0].dtype, shape, axis=axis)


def cat_run_list(tensors: RunList, dim: int) -> Tensor:
    item = some_item(tensors, "cat")
    axis = axis_of(dim, item.rank)
    if axis > 0 and item.shape[axis] == 1:
        return select(stack(tensors, axis), axis + 1, 0)
    if axis > 0:
        order = [axis, *(place for place in range(item.rank) if place != axis)]
        move = f"fn ({item.text}) {{ {call_text('transpose', item, axes=order)} }}"
        tensors = RunList(current().let(f"@map({move}, {tensors.text})"), None)
    shape = (unknown(), *with_size(item.shape, axis))
    return movedim(op("list.concatenate", [tensors], item.dtype, shape), 0, axis)


@row("vstack", "row_stack")
def vstack(tensors: Tensors) -> Tensor:
    if isinstance(tensors, RunList):
        return stack(tensors) if len(tensors.item.shape) == 1 else cat(tensors)
    return cat([at_least_matrix(x) for x in tensors])


@row("hstack")
def hstack(tensors: Tensors) -> Tensor:
    if isinstance(tensors, RunList):
        rank = some_item(tensors, "hstack").rank
        return cat(tensors, min(rank - 1, 1)) if rank else stack(tensors)
    vectors = [at_least_vector(x) for x in tensors]
    return cat(vectors, 1 if vectors and vectors[0].rank > 1 else 0)


@row("unbind", alias=Alias.VIEW)
def unbind(x: Tensor, dim: int = 0) -> Tensors:
    axis = axis_of(dim, x.rank)
    size = size_of(x, axis)
    if isinstance(size, int) and size <= MOST_PIECES:
        return [select(x, axis, place) for place in range(size)]
    return replace(lists.slices(movedim(x, axis, 0)), cut=Cut(axis, size, None))


def cut(x: Tensor, axis: int, bounds: Sequence[Index]) -> list[Tensor]:
    """The pieces between the bounds."""
    edges = [0, *bounds, size_of(x, axis)]
    known = [edge for edge in edges if isinstance(edge, int)]
    if not bounds or known != edges or known != sorted(set(known)):
        return [slice_of(x, axis, start, end) for start, end in pairwise([*edges[:-1], None])]
    sizes = [end - start for start, end in pairwise(known)]
    sections = len(sizes) if len(set(sizes)) == 1 else bounds
    text = call_text("split", x, indices_or_sections=sections, axis=axis)
    pieces = zip(current().let_fields(text, len(sizes)), pairwise(known), strict=True)
    return [
        as_part(Tensor(piece, x.dtype, with_size(x.shape, axis, b - a)), x, axis, slice(a, b))
        for piece, (a, b) in pieces
    ]


@row("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes", alias=Alias.VIEW)
def split(x: Tensor, sizes: Value, dim: int = 0) -> Tensors:
    axis = axis_of(dim, x.rank)
    size = size_of(x, axis)
    if not isinstance(sizes, int | Scalar):
        ends = list(accumulate(known_length(sizes), lambda a, b: calculate("add", a, b)))
        require(calculate("equal", ends[-1], size), "the sizes of split do not add up")
        return [narrow(x, axis, *pair) for pair in zip([0, *ends], sizes, strict=False)]
    require(calculate("greater", sizes, 0), "the size of split must be greater than zero")
    return pieces_of(x, axis, sizes, calculate("maximum", rounded_up(size, sizes), 1))


def pieces_of(x: Tensor, axis: int, sizes: Index, count: Index) -> Tensors:
    if isinstance(count, int) and count <= MOST_PIECES:
        return cut(x, axis, [calculate("multiply", sizes, place) for place in range(1, count)])

    how = Cut(axis, count, sizes)

    def step(place: Scalar, pieces: lists.List) -> list[Value]:
        return [lists.concatenate(pieces, [piece_of(x, how, place)])]

    pieces: RunList = counted_loop(count, [[]], step, ["piece", "pieces"])[0]
    return replace(pieces, cut=how)


def piece_of(x: Tensor, how: Cut, place: Index) -> Tensor:
    """The place is in range, and counts from the start."""
    if how.size is None:
        return select(x, how.axis, place)
    start = calculate("multiply", place, how.size)
    return slice_of(x, how.axis, start, calculate("add", start, how.size))


def rounded_up(size: Index, part: Index) -> Value:
    return calculate("floor_divide", calculate("add", size, calculate("subtract", part, 1)), part)


@row("chunk", "unsafe_chunk", alias=Alias.VIEW)
def chunk(x: Tensor, chunks: Index, dim: int = 0) -> Tensors:
    require(calculate("greater", chunks, 0), "the number of chunks must be greater than zero")
    axis = axis_of(dim, x.rank)
    size = size_of(x, axis)
    each = rounded_up(size, chunks)
    count = branch(calculate("equal", size, 0), lambda: chunks, lambda: rounded_up(size, each))
    return pieces_of(x, axis, each, count)


@row("tensor_split.sections", "tensor_split.indices", alias=Alias.VIEW)
def tensor_split(x: Tensor, sections: Value, dim: int = 0) -> Tensors:
    axis = axis_of(dim, x.rank)
    if isinstance(sections, list):
        return cut(x, axis, sections)
    size, count = size_of(x, axis), constant(sections, "the number of sections")
    each, extra = calculate("floor_divide", size, count), calculate("floor_mod", size, count)
    starts = [
        calculate("add", calculate("multiply", each, place), calculate("minimum", extra, place))
        for place in range(1, count)
    ]
    return cut(x, axis, starts)
