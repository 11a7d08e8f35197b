"""Operators on sequences of different lengths: packing, padding, bags and runs."""

from __future__ import annotations

from functools import partial

from baton._torch import lists
from baton._torch.aten.create import arange, full, full_like
from baton._torch.aten.index import (
    index,
    index_add,
    index_put,
    pick,
    scatter_reduce,
    select,
    slice_of,
)
from baton._torch.aten.join import Tensors, cat, stack
from baton._torch.aten.reduce import reduction, running, searchsorted, sort, total
from baton._torch.aten.shape import expand, expand_as, flatten, reshape_like, transpose, unsqueeze
from baton._torch.emitter import Refused
from baton._torch.flow import counted_loop
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of, constant
from baton._torch.table import layer_row, row
from baton._torch.types import NOTHING
from baton._torch.values import (
    Number,
    RunList,
    Tensor,
    Value,
    arithmetic,
    as_number,
    cast,
    compare,
    require,
    result_dtype,
    size_of,
    sizes_of,
)


def present(batch_sizes: Tensor, batch: Number) -> Tensor:
    """For each step and each sequence of a packed batch, whether it is that long."""
    return arange(batch) < unsqueeze(batch_sizes, 1)


@row("_pack_padded_sequence")
def pack(x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    x = transpose(x, 0, 1) if batch_first else x
    falls = slice_of(lengths, 0, 1, None) <= slice_of(lengths, 0, None, -1)
    require(reduction("all", falls), "the lengths must be sorted in decreasing order")
    require(reduction("all", lengths > 0), "the length of a sequence must be greater than 0")
    longest = as_number(select(lengths, 0, 0))
    mask = unsqueeze(arange(longest), 1) < lengths
    return index(slice_of(x, 0, None, longest), [mask]), total(mask, 1)


def spread_out(data: Tensor, mask: Tensor, padding: Number) -> Tensor:
    blank = full([*sizes_of(mask), *sizes_of(data)[1:]], padding, dtype=data.dtype)
    return index_put(blank, [mask], data)


@row("_pad_packed_sequence")
def unpack(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, padding: Number, total_length: Value
) -> tuple[Tensor, Tensor]:
    extra = calculate("maximum", calculate("subtract", total_length, size_of(batch_sizes, 0)), 0)
    steps = cat([batch_sizes, full([extra], 0)])
    mask = present(steps, as_number(select(batch_sizes, 0, 0)))
    padded = spread_out(data, mask, padding)
    return transpose(padded, 0, 1) if batch_first else padded, total(mask, 0)


@row("pad_sequence")
def pad_sequence(sequences: Tensors, batch_first: bool, padding: Number, side: str) -> Tensor:
    def widen(t: Number, longest: Number) -> list[Value]:
        return [calculate("maximum", longest, size_of(lists.item(items, t), 0))]

    def pad(t: Number, done: lists.List) -> list[Value]:
        x = lists.item(items, t)
        gap = calculate("subtract", longest, size_of(x, 0))
        blank = full([gap, *sizes_of(x)[1:]], padding, dtype=x.dtype)
        return [lists.concatenate(done, [cat([x, blank] if side == "right" else [blank, x])])]

    items = sequences if isinstance(sequences, RunList) else list(sequences)
    (longest,) = counted_loop(lists.length(items), [0], widen, ["t", "longest"])
    (padded,) = counted_loop(lists.length(items), [[]], pad, ["t", "padded"])
    return stack(padded, 0 if batch_first else 1)


def owners(ends: Tensor, count: Number) -> Tensor:
    """For each index below `count`, the number of the run that it lies in."""
    return searchsorted(ends, arange(count), out_int32=False, right=True)


@row("repeat_interleave.Tensor", ignores=["output_size"])
def repeated_places(counts: Tensor) -> Tensor:
    require(reduction("all", counts >= 0), "a count of repeats is negative")
    return owners(running("cumsum", counts, 0), as_number(total(counts)))


@row("repeat_interleave.self_Tensor", ignores=["output_size"])
def repeat_by(x: Tensor, counts: Tensor, dim: int | None) -> Tensor:
    x, axis = (flatten(x), 0) if dim is None else (x, axis_of(dim, x.rank))
    return pick(x, axis, repeated_places(expand(counts, [size_of(x, axis)])))


@row("unique_consecutive")
def runs(x: Tensor, inverse: bool, counts: bool, dim: int | None) -> tuple[Tensor, ...]:
    if dim is not None and x.rank > 1:
        raise Refused("Baton's unique_consecutive takes no dimension")
    if dim not in (None, 0):
        inverse = counts = True  # PyTorch's kernel for other dimensions always gives both
    flat = flatten(x)
    differs = compare("not_equal", slice_of(flat, 0, 1, None), slice_of(flat, 0, None, -1))
    starts = cat([full_like(slice_of(flat, 0, None, 1), True, dtype="bool"), differs])
    values, places, nothing = index(flat, [starts]), running("cumsum", starts, 0) - 1, full([0], 0)
    return (
        values,
        reshape_like(places, x) if inverse else nothing,
        bincount(places, None, 0) if counts else nothing,
    )


@row("_unique2", ignores=["sorted"])
def unique(x: Tensor, inverse: bool, counts: bool) -> tuple[Tensor, ...]:
    values, _, tally = runs(sort(flatten(x))[0], False, counts, None)
    places = searchsorted(values, x, out_int32=False, right=False)
    return values, places if inverse else full([0], 0), tally


@row("bincount")
def bincount(x: Tensor, weights: Tensor | None, least: Value) -> Tensor:
    count = as_number(reduction("max", cat([cast(x, "int64") + 1, full([1], least)])))
    amounts = full_like(x, 1, dtype="int64") if weights is None else weights
    if weights is not None and weights.dtype != "float32":
        amounts = cast(weights, "float64")
    return index_add(full([count], 0, dtype=amounts.dtype), 0, cast(x, "int64"), amounts)


@row("isin", ignores=["assume_unique"])
def isin(x: Value, among: Value, *, invert: bool) -> Tensor:
    dtype = result_dtype(x, among)
    matches = compare("equal", unsqueeze(cast(x, dtype), -1), flatten(cast(among, dtype)))
    return ~reduction("any", matches, -1) if invert else reduction("any", matches, -1)


bag_row = partial(layer_row, ignores=["scale_grad_by_freq", "sparse"])


@bag_row("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    weights: Tensor | None,
    has_last_offset: bool,
    padding: Value = None,
) -> tuple[Value, ...]:
    """The modes are sum, mean and max. The other results serve only gradients."""
    mode = constant(mode, "the mode")
    starts = slice_of(offsets, 0, None, -1) if has_last_offset else offsets
    bags = owners(starts, size_of(indices, 0)) - 1
    rows = pick(weight, 0, indices)
    rows = rows if weights is None else rows * unsqueeze(weights, 1)
    if padding not in (None, -1):
        counts = compare("not_equal", indices, padding)
        bags, rows = index(bags, [counts]), index(rows, [counts])
    blank = full([size_of(starts, 0), size_of(weight, 1)], 0, dtype=weight.dtype)
    places, how = expand_as(unsqueeze(bags, 1), rows), "amax" if mode == 2 else "sum"
    result = scatter_reduce(blank, 0, places, rows, how, include_self=mode != 2)
    if mode == 1:
        result /= unsqueeze(arithmetic("maximum", bincount(bags, None, size_of(starts, 0)), 1), 1)
    return result, NOTHING, NOTHING, NOTHING


@bag_row("embedding_bag.padding_idx")
def padded_bag(weight: Tensor, *arguments: Value) -> tuple[Value, ...]:
    """Only this overload counts a negative padding index from the end. To the others it is none."""
    padding = arguments[-1]
    if padding is not None and constant(padding, "the padding index") < 0:
        arguments = (*arguments[:-1], calculate("add", size_of(weight, 0), padding))
    return embedding_bag(weight, *arguments)
