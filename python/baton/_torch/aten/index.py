"""Picking and replacing elements: subscripts, slices, gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from baton._torch.aten import subscripts
from baton._torch.aten.create import arange, full, full_like, item
from baton._torch.aten.reduce import nonzero, reduction, total
from baton._torch.aten.shape import (
    at_least_vector,
    broadcast_tensors,
    expand,
    expand_as,
    flatten,
    known_length,
    movedim,
    reshape,
    reshape_like,
    scalar_as_vector,
    unsqueeze,
)
from baton._torch.aten.subscripts import EVERY, Index, from_end, on_axes, place_of_picks
from baton._torch.emitter import Raises, Refused
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of, broadcast, constant, unknown, with_size
from baton._torch.sizes import total as total_size
from baton._torch.table import Alias, layer_row, row
from baton._torch.values import (
    Number,
    Operand,
    Scalar,
    Tensor,
    Value,
    arithmetic,
    as_size,
    cast,
    compare,
    op,
    require,
    size_of,
    sizes_of,
    where,
)

NO_END = 2**63 - 1


def places_in(size: Value, *bounds: Value) -> range:
    """Of a slice whose size and bounds are all known."""
    return range(size)[slice(*bounds)]


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, made to broadcast along one axis of a tensor."""
    for _ in range(rank - axis - 1):
        x = unsqueeze(x, -1)
    return x


@row("select_scatter")
def select_scatter(x: Tensor, part: Tensor, dim: int, index: Index) -> Tensor:
    return subscripts.write(x, on_axes(x, {axis_of(dim, x.rank): index}), cast(part, x.dtype))


@row("select", write_back=lambda view, x, *place: select_scatter(x, view, *place))
def select(x: Tensor, dim: int, index: Index) -> Tensor:
    if x.rank == 0:
        raise Raises("a tensor of rank 0 cannot be indexed")
    axis = axis_of(dim, x.rank)
    size = x.shape[axis]
    if isinstance(index, int) and isinstance(size, int) and not -size <= index < size:
        raise Raises(f"index {index} is out of range for dimension {axis} of size {size}")
    return subscripts.read(x, on_axes(x, {axis: index}), with_size(x.shape, axis))


def as_slice(start: Index | None, end: Index | None, step: Index) -> slice:
    """Leaves out what has its default value."""
    require(calculate("greater", step, 0), "the step of a slice must be greater than zero")
    pairs = (start, 0), (end, NO_END), (step, 1)
    return slice(*(None if given == default else given for given, default in pairs))


@row("slice_scatter")
def slice_scatter(
    x: Tensor, part: Tensor, dim: int, start: Index | None, end: Index | None, step: Index = 1
) -> Tensor:
    axis, part, window = axis_of(dim, x.rank), cast(part, x.dtype), as_slice(start, end, step)
    return part if window == EVERY else subscripts.write(x, on_axes(x, {axis: window}), part)


@row("slice", write_back=lambda view, x, *place: slice_scatter(x, view, *place))
def slice_of(
    x: Tensor, dim: int, start: Index | None, end: Index | None, step: Index = 1
) -> Tensor:
    if x.rank == 0:
        raise Raises("a tensor of rank 0 cannot be sliced")
    axis, window = axis_of(dim, x.rank), as_slice(start, end, step)
    if window == EVERY:
        return x
    size = x.shape[axis]
    if (
        isinstance(end, Scalar)
        and isinstance(start, Scalar)
        and (end.previous, start.below) == (start, size)
    ):
        # Its size is then known to be 1.
        return subscripts.as_part(unsqueeze(select(x, axis, start), axis), x, axis, window)
    is_known = isinstance(size, int) and Scalar not in map(type, (start, end, step))
    count = len(places_in(size, start, end, step)) if is_known else unknown()
    return subscripts.read(x, on_axes(x, {axis: window}), with_size(x.shape, axis, count))


@row("narrow", alias=Alias.VIEW)
def narrow(x: Tensor, dim: int, start: Value, length: Index) -> Tensor:
    axis = axis_of(dim, x.rank)
    size = size_of(x, axis)
    start = from_end(item(start), size)
    end = calculate("add", start, length)
    for low, high in ((0, start), (start, end), (end, size)):
        require(calculate("less_equal", low, high), "narrow reaches past the tensor")
    return replace(slice_of(x, axis, start, end), shape=with_size(x.shape, axis, as_size(length)))


def pick(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """An index that is negative is out of range."""
    shape = with_size(x.shape, axis, *indices.shape)
    return op("take", [x, indices], x.dtype, shape, axis=axis, mode="fast")


@row("embedding", ignores=["padding_idx", "scale_grad_by_freq", "sparse"])
def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    return pick(weight, 0, indices)


@row("index_select")
@scalar_as_vector
def index_select(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return pick(x, axis_of(dim, x.rank), flatten(indices))


@row("take")
def take(x: Tensor, indices: Tensor) -> Tensor:
    return index(flatten(x), [indices])


def from_start(indices: Tensor) -> Tensor:
    """For Relay's operators that would count a negative index from the end, unlike PyTorch's."""
    require(reduction("all", indices >= 0), "an index is negative, and so out of range")
    return indices


@row("gather", ignores=["sparse_grad"])
def gather(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    if 0 in indices.shape:
        return full_like(indices, 0, dtype=x.dtype)
    x, places = at_least_vector(x), at_least_vector(from_start(indices))
    picked = op("gather", [x, places], x.dtype, places.shape, axis=axis_of(dim, x.rank))
    return reshape_like(picked, indices)


@row("take_along_dim")
def take_along_dim(x: Tensor, indices: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return gather(flatten(x), 0, flatten(indices))
    axis = axis_of(dim, x.rank)
    x = expand_as(x, x + reduction("sum", cast(indices, x.dtype), axis, True))
    sizes = [-1 if place == axis else size for place, size in enumerate(sizes_of(x))]
    indices = where(indices < 0, indices + size_of(x, axis), indices)
    return gather(x, axis, expand(indices, sizes))


@scalar_as_vector
def scatter_with(x: Tensor, dim: int, indices: Tensor, source: Operand, *, how: str) -> Tensor:
    if 0 in indices.shape:
        return x
    indices, source = at_least_vector(indices), cast(source, x.dtype)
    if source.rank == 0:
        source = expand_as(source, indices)
    elif source.shape != indices.shape:
        source = op("slice_like", [source, indices], x.dtype, indices.shape)
    operands, axis = [x, from_start(indices), source], axis_of(dim, x.rank)
    return op("scatter_elements", operands, x.dtype, x.shape, axis=axis, reduction=how)


@row("scatter")
def scatter(x: Tensor, dim: int, indices: Tensor, source: Operand, *, reduce: str = "") -> Tensor:
    how = {"": "update", "add": "add"}.get(reduce, "mul")
    return scatter_with(x, dim, indices, source, how=how)


layer_row("scatter_add")(partial(scatter_with, how="add"))


@layer_row("scatter_reduce")
def scatter_reduce(
    x: Tensor, dim: int, indices: Tensor, source: Tensor, reduce: str, *, include_self: bool
) -> Tensor:
    how = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}.get(reduce)
    if how is None:
        raise Refused(f"Baton's scatter_reduce lacks {reduce!r}")
    if not include_self:
        first = {"add": 0, "mul": 1}.get(how, source)
        x = scatter_with(x, dim, indices, first, how="update")
    return scatter_with(x, dim, indices, source, how=how)


def plain_indices(x: Tensor, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """By axis, with each mask replaced by the coordinates of its true elements."""
    found, axis = {}, 0
    for each in known_length(indices):
        is_mask = each is not None and each.dtype in ("bool", "uint8")
        covered = each.rank if is_mask else 1
        if axis + covered > x.rank:
            raise Raises(f"too many indices for a tensor of rank {x.rank}")
        if is_mask:
            if each.rank == 0:
                raise Refused("Baton cannot index with a mask of rank 0")
            places = nonzero(each)
            for inner in range(covered):
                fits = calculate("equal", size_of(each, inner), size_of(x, axis + inner))
                require(fits, "the shape of a mask differs from that of the tensor")
                found[axis + inner] = select(places, 1, inner)
        elif each is not None:
            if each.from_bools:
                raise Refused(
                    "TorchScript takes a list of bools for the indices 0 and 1, where Python takes "
                    "it for a mask; index with torch.tensor(the_list)"
                )
            found[axis] = cast(each, "int64")
        axis += covered
    return found


def leading_indices(x: Tensor, found: dict[int, Tensor]) -> list[Tensor]:
    """An index for each axis up to the last that has one, so that `x` need not be transposed.
    They broadcast to the shape of the given ones, followed by the axes that were skipped."""
    skipped = [axis for axis in range(max(found)) if axis not in found]
    filled = {
        axis: along(arange(size_of(x, axis)), place, len(skipped))
        for place, axis in enumerate(skipped)
    }
    filled |= {axis: along(each, -1, len(skipped)) for axis, each in found.items()}
    return [filled[axis] for axis in sorted(filled)]


@row("index", "_unsafe_index")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    found = plain_indices(x, indices)
    if not found:
        return x
    shape, first = broadcast(*(each.shape for each in found.values())), place_of_picks(list(found))
    rest = [size for axis, size in enumerate(x.shape) if axis not in found]
    if len(found) == 1:
        return subscripts.read(x, on_axes(x, found), (*rest[:first], *shape, *rest[first:]))
    picked = op("adv_index", [[x, *leading_indices(x, found)]], x.dtype, (*shape, *rest))
    return movedim(picked, list(range(len(shape))), list(range(first, first + len(shape))))


@row("index_put", "_unsafe_index_put", ignores=["unsafe"])
def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    values, mask = cast(values, x.dtype), known_length(indices)[0]
    is_mask = len(indices) == 1 and mask is not None and mask.dtype == "bool"
    if is_mask and mask.shape == x.shape[: mask.rank] and not values.rank and not accumulate:
        return where(along(mask, mask.rank - 1, x.rank), values, x)
    found = plain_indices(x, indices)
    first, depth = place_of_picks(list(found)), max(each.rank for each in found.values())
    rest = [size for axis, size in enumerate(sizes_of(x)) if axis not in found]
    while values.rank > len(rest) + depth:
        values = reshape(values, sizes_of(values)[1:])
    if sum(each.rank > 0 for each in found.values()) <= 1:
        return subscripts.write(x, on_axes(x, found), values, accumulate)
    picks = broadcast_tensors(leading_indices(x, found))
    sizes = [*rest[:first], *sizes_of(picks[0])[:depth], *rest[first:]]
    updates = movedim(expand(values, sizes), list(range(first, first + depth)), list(range(depth)))
    places = op("stack", [picks], "int64", (len(picks), *picks[0].shape))
    mode = "add" if accumulate else "update"
    return op("scatter_nd", [x, places, updates], x.dtype, x.shape, mode=mode)


def on_axis(x: Tensor, dim: int, indices: Tensor) -> list[Tensor | None]:
    return [*[None] * axis_of(dim, x.rank), flatten(indices)]


@row("index_copy")
@scalar_as_vector
def index_copy(x: Tensor, dim: int, indices: Tensor, source: Tensor) -> Tensor:
    return index_put(x, on_axis(x, dim, from_start(indices)), source)


@layer_row("index_add")
@scalar_as_vector
def index_add(x: Tensor, dim: int, indices: Tensor, source: Tensor, *, alpha: Number = 1) -> Tensor:
    scaled = source if alpha == 1 else source * cast(alpha, x.dtype)
    return index_put(x, on_axis(x, dim, from_start(indices)), scaled, True)


@row("index_fill")
@scalar_as_vector
def index_fill(x: Tensor, dim: int, indices: Tensor, value: Operand) -> Tensor:
    return index_put(x, on_axis(x, dim, indices), cast(value, x.dtype))


@row("masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(mask, cast(value, x.dtype), x)


@row("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = broadcast_tensors([x, mask])
    return index(flatten(x), [flatten(mask)])


@row("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = broadcast_tensors([x, mask])
    places = select(nonzero(flatten(mask)), 1, 0)
    taken = narrow(flatten(source), 0, 0, size_of(places, 0))
    return reshape_like(index_put(flatten(x), [places], taken), x)


@row("nonzero_numpy", "where.default")
def coordinates(x: Tensor) -> list[Tensor]:
    places = nonzero(at_least_vector(x))
    return [select(places, 1, axis) for axis in range(max(x.rank, 1))]


@row("one_hot")
def one_hot(x: Tensor, classes: Value) -> Tensor:
    if classes == -1:
        classes = Scalar((reduction("max", x) + 1).text, int)
    require(reduction("all", (x >= 0) & (x < classes)), "one_hot got a class that is out of range")
    return cast(compare("equal", unsqueeze(x, -1), arange(classes)), "int64")


@row("diagonal", alias=Alias.VIEW)
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    offset, x = constant(offset, "an offset"), movedim(x, [dim1, dim2], [-2, -1])
    x = slice_of(x, -1 if offset > 0 else -2, abs(offset), None)
    places = arange(calculate("minimum", size_of(x, x.rank - 1), size_of(x, x.rank - 2)))
    return index(x, [*[None] * (x.rank - 2), places, places])


@row("diag")
def diag(x: Tensor, offset: int = 0) -> Tensor:
    return diagonal(x, offset) if x.rank == 2 else diag_embed(x, offset, -2, -1)


@row("diag_embed")
def diag_embed(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    if offset := constant(offset, "an offset"):
        blank = full([*sizes_of(x)[:-1], abs(offset)], 0, dtype=x.dtype)
        size = total_size([x.shape[-1], abs(offset)])
        pieces = [x, blank] if offset > 0 else [blank, x]
        x = op("concatenate", [pieces], x.dtype, (*x.shape[:-1], size), axis=x.rank - 1)
    places = arange(size_of(x, x.rank - 1))
    is_diagonal = compare("equal", unsqueeze(places, 1), places - offset if offset else places)
    matrices = where(is_diagonal, unsqueeze(x, -1), False)
    return movedim(matrices, [-2, -1], [dim1, dim2])


@row("trace")
def trace(x: Tensor) -> Tensor:
    return total(diagonal(x))


@row("unfold", alias=Alias.REPEATS)
def unfold(x: Tensor, dim: int, size: Index, step: Index) -> Tensor:
    if x.rank == 0:
        return select(unfold(unsqueeze(x, 0), dim, size, step), 0, 0)
    axis = axis_of(dim, x.rank)
    room = calculate("subtract", size_of(x, axis), size)
    require(calculate("greater_equal", room, 0), "the window of unfold is larger than the tensor")
    starts = unsqueeze(arange(0, calculate("add", room, 1), step), 1)
    return movedim(pick(x, axis, starts + arange(size)), axis + 1, -1)


@row("roll")
def roll(x: Tensor, shifts: Sequence[Index], dims: Sequence[int]) -> Tensor:
    if not dims:
        return reshape_like(roll(flatten(x), shifts, [0]), x)
    for shift, dim in zip(known_length(shifts), dims, strict=True):
        axis = axis_of(dim, x.rank)
        size = size_of(x, axis)
        places = arithmetic("floor_mod", arange(size) - shift, calculate("maximum", size, 1))
        x = pick(x, axis, places)
    return x


@layer_row("diff")
def diff(x: Tensor, n: int, dim: int) -> Tensor:
    for _ in range(constant(n, "the order of diff")):
        after, before = slice_of(x, dim, 1, None), slice_of(x, dim, None, -1)
        x = compare("not_equal", after, before) if x.dtype == "bool" else after - before
    return x
