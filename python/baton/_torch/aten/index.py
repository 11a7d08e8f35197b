"""Picking and replacing elements: subscripts, slices, gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from baton._torch import lists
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
    subscript,
    unsqueeze,
)
from baton._torch.emitter import Raises, Refused, current
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of, broadcast, constant, unknown, with_size
from baton._torch.sizes import total as total_size
from baton._torch.table import Alias, layer_row, row
from baton._torch.types import SlicesType
from baton._torch.values import (
    Number,
    Operand,
    RunList,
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

Index = int | Scalar
NO_END = 2**63 - 1
# A tensor of no more slices is copied when one is replaced, which native loops can do.
FEW_SLICES = 16


def index_text(index: Index | None) -> str:
    return "" if index is None else index.text if isinstance(index, Scalar) else str(index)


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
    axis = axis_of(dim, x.rank)
    size, part = size_of(x, axis), cast(part, x.dtype)
    is_sliced = x.slices is not None and x.slices.axis == axis
    type_ = SlicesType(axis, x.slices.original if x.slices and is_sliced else x)
    items = RunList(type_.list_of(x), type_.item)
    place = lists.position(items, index, size)
    by_list = type_.tensor_of(current().let(f"@update({items.text}, {place}, {part.text})"))
    if is_sliced:
        return by_list
    places = arange(size)
    chosen = along(compare("equal", places, select(places, 0, index)), axis, x.rank)
    whole = where(chosen, unsqueeze(part, axis), x)
    is_long = isinstance(index, Scalar) and (isinstance(size, Scalar) or size > FEW_SLICES)
    return Tensor(whole.text, x.dtype, x.shape, slices=by_list.slices if is_long else None)


@row("select", write_back=lambda view, x, *place: select_scatter(x, view, *place))
def select(x: Tensor, dim: int, index: Index) -> Tensor:
    if x.rank == 0:
        raise Raises("a tensor of rank 0 cannot be indexed")
    axis = axis_of(dim, x.rank)
    size = x.shape[axis]
    if isinstance(index, int) and isinstance(size, int) and not -size <= index < size:
        raise Raises(f"index {index} is out of range for dimension {axis} of size {size}")
    if x.slices and x.slices.axis == axis:
        place = lists.position(RunList(x.slices.text, None), index, size_of(x, axis))
        text = current().let(f"@nth({x.slices.text}, {place})")
        return Tensor(text, x.dtype, with_size(x.shape, axis))
    return subscript(x, axis, index_text(index))


@row("slice_scatter")
def slice_scatter(
    x: Tensor, part: Tensor, dim: int, start: Index | None, end: Index | None, step: Index = 1
) -> Tensor:
    axis, part = axis_of(dim, x.rank), cast(part, x.dtype)
    if start in (None, 0) and end in (None, NO_END) and step == 1:
        return part
    size = x.shape[axis]
    if isinstance(size, int) and step == 1 and Scalar not in (type(start), type(end)):
        places = places_in(size, start, end)
        first, last = places.start, places.stop
        pieces = [slice_of(x, axis, None, first), part, slice_of(x, axis, max(first, last), None)]
        pieces = [piece for piece in pieces if piece.shape[axis] != 0] or [x]
        return op("concatenate", [pieces], x.dtype, x.shape, axis=axis)
    return index_copy(x, axis, slice_of(arange(size_of(x, axis)), 0, start, end, step), part)


@row("slice", write_back=lambda view, x, *place: slice_scatter(x, view, *place))
def slice_of(
    x: Tensor, dim: int, start: Index | None, end: Index | None, step: Index = 1
) -> Tensor:
    if x.rank == 0:
        raise Raises("a tensor of rank 0 cannot be sliced")
    axis = axis_of(dim, x.rank)
    require(calculate("greater", step, 0), "the step of a slice must be greater than zero")
    start, end = None if start == 0 else start, None if end == NO_END else end
    if (start, end, step) == (None, None, 1):
        return x
    size = x.shape[axis]
    if (
        isinstance(end, Scalar)
        and isinstance(start, Scalar)
        and (end.previous, start.below) == (start, size)
    ):
        return unsqueeze(select(x, axis, start), axis)  # which native loops can do
    is_known = isinstance(size, int) and Scalar not in map(type, (start, end, step))
    count = len(places_in(size, start, end, step)) if is_known else unknown()
    bounds = (start, end) if step == 1 else (start, end, step)
    return subscript(x, axis, ":".join(map(index_text, bounds)), count)


@row("narrow", alias=Alias.VIEW)
def narrow(x: Tensor, dim: int, start: Value, length: Index) -> Tensor:
    axis = axis_of(dim, x.rank)
    size, start = size_of(x, axis), item(start)
    start = calculate("add", start, calculate("multiply", calculate("less", start, 0), size))
    end = calculate("add", start, length)
    for low, high in ((0, start), (start, end), (end, size)):
        require(calculate("less_equal", low, high), "narrow reaches past the tensor")
    part = slice_of(x, axis, start, end)
    return Tensor(part.text, x.dtype, with_size(x.shape, axis, as_size(length)))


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


def place_of_picks(axes: Sequence[int]) -> int:
    """As in numpy, indices that are apart put their dimensions first."""
    return axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


@row("index", "_unsafe_index")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    found = plain_indices(x, indices)
    axes, picks = list(found), list(found.values())
    if len(found) <= 1:
        return subscript(x, axes[0], picks[0].text, *picks[0].shape) if found else x
    front = movedim(x, axes, list(range(len(axes))))
    shape = broadcast(*(each.shape for each in picks))
    picked = op("adv_index", [[front, *picks]], x.dtype, (*shape, *front.shape[len(axes) :]))
    first = place_of_picks(axes)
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
    axes, picks = list(found), broadcast_tensors(list(found.values()))
    leading, first, depth = list(range(len(axes))), place_of_picks(axes), picks[0].rank
    front = movedim(x, axes, leading)
    rest = sizes_of(front)[len(axes) :]
    sizes = [*rest[:first], *sizes_of(picks[0]), *rest[first:]]
    while values.rank > len(sizes):
        values = reshape(values, sizes_of(values)[1:])
    updates = movedim(expand(values, sizes), list(range(first, first + depth)), list(range(depth)))
    places = op("stack", [picks], "int64", (len(picks), *picks[0].shape))
    mode = "add" if accumulate else "update"
    changed = op("scatter_nd", [front, places, updates], x.dtype, front.shape, mode=mode)
    return movedim(changed, leading, axes)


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
