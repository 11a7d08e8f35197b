"""Sizes, and the operators that reshape, reorder or repeat elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce, wraps
from typing import TypeVar

import numpy as np

from baton._torch.emitter import Raises, Refused
from baton._torch.numbers import calculate
from baton._torch.sizes import (
    Size,
    axis_of,
    broadcast,
    constant,
    example_of,
    product,
    quotient,
    unknown,
    with_size,
)
from baton._torch.table import Alias, row
from baton._torch.types import map_leaves
from baton._torch.values import (
    Permuted,
    Scalar,
    Tensor,
    Value,
    as_size,
    dtype_of,
    op,
    require,
    size_of,
    sizes_of,
    unary,
    vector,
    where,
)

Sizes = Sequence[int | Scalar]
Result = TypeVar("Result")


def known_length(sizes: Value) -> list[Value]:
    if not isinstance(sizes, list | tuple):
        raise Refused("the length of this list must be known before the model runs")
    return list(sizes)


@row("size", "sym_size")
def size(x: Tensor, dim: int | None = None) -> Value:
    if dim is not None and x.rank == 0:
        raise Raises("a tensor of rank 0 has no dimension")
    return sizes_of(x) if dim is None else size_of(x, axis_of(dim, x.rank))


@row("len")
def first_size(x: Tensor) -> Value:
    return size(x, 0)


@row("dim")
def rank(x: Tensor) -> int:
    return x.rank


def count_of(sizes: Sizes) -> Value:
    return reduce(lambda a, b: calculate("multiply", a, b), sizes, 1)


@row("numel", "sym_numel")
def numel(x: Tensor) -> Value:
    return count_of(sizes_of(x))


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    if x.shape == like.shape:
        return x
    return op("reshape_like", [x, like], x.dtype, like.shape)


def shaped_back(view: Tensor, x: Tensor, *_: Value) -> Tensor:
    """It takes only the sizes of `x`, whose memory a write to the view may therefore reuse."""
    return reshape(view, sizes_of(x))


@row("view", "_unsafe_view", write_back=shaped_back)
@row("reshape", alias=Alias.MAYBE)
def reshape(x: Tensor, sizes: Sizes) -> Tensor:
    sizes = known_length(sizes)
    shape: list[Size] = [as_size(size) for size in sizes]
    if shape.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in shape):
        raise Raises(f"{tuple(shape)} is no shape")
    if -1 in shape:
        rest = quotient(product(x.shape), product(size for size in shape if size != -1))
        shape[shape.index(-1)] = unknown() if rest is None else rest
    if tuple(shape) == x.shape:
        return x
    if all(isinstance(size, int) for size in sizes):
        return op("reshape", [x], x.dtype, shape, newshape=sizes, allowzero=0 in sizes or None)
    # Relay's 0 keeps the size at that place, and its -1 is whatever remains.
    codes = [
        size if isinstance(size, int) else 0 if x.shape[axis : axis + 1] == (size,) else -1
        for axis, size in enumerate(shape)
    ]
    fits = product(shape) == product(x.shape) or (-1 in sizes and -1 in codes)
    if fits and 0 not in shape and codes.count(-1) <= 1 and not (0 in codes and -1 in codes):
        return op("reshape", [x], x.dtype, shape, newshape=codes)
    return op("dyn.reshape", [x, vector(sizes)], x.dtype, shape, allowzero=True)


@row("view.dtype", alias=Alias.MAYBE)
def view_bits(x: Tensor, dtype: Value) -> Tensor:
    name = dtype_of(dtype)
    if name == x.dtype:
        return x
    if np.dtype(name).itemsize != np.dtype(x.dtype).itemsize:
        raise Refused("Baton can view a tensor only as an element type of the same width")
    return op("reinterpret", [x], name, x.shape, dtype=name)


row("view_as", write_back=shaped_back)(reshape_like)
row("reshape_as", alias=Alias.MAYBE)(reshape_like)


@row("flatten", "ravel", alias=Alias.MAYBE)
def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    first, last = axis_of(start_dim, x.rank), axis_of(end_dim, x.rank)
    sizes = sizes_of(x)
    return reshape(x, [*sizes[:first], count_of(sizes[first : last + 1]), *sizes[last + 1 :]])


@row("unflatten", write_back=shaped_back)
def unflatten(x: Tensor, dim: int, parts: Sizes) -> Tensor:
    axis, sizes = axis_of(dim, x.rank), sizes_of(x)
    rest = count_of([part for part in known_length(parts) if part != -1])
    parts = [calculate("floor_divide", sizes[axis], rest) if n == -1 else n for n in parts]
    return reshape(x, [*sizes[:axis], *parts, *sizes[axis + 1 :]])


@row("unsqueeze", write_back=shaped_back)
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    axis = axis_of(dim, x.rank + 1)
    return op("expand_dims", [x], x.dtype, (*x.shape[:axis], 1, *x.shape[axis:]), axis=axis)


@row("squeeze", write_back=shaped_back)
def squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    dims = range(x.rank) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    named = sorted({axis_of(each, x.rank) for each in dims})[: x.rank]
    axes = [axis for axis in named if is_squeezed(x, axis, dim is not None)]
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return op("squeeze", [x], x.dtype, shape, axis=axes) if axes else x


def is_squeezed(x: Tensor, axis: int, is_named: bool) -> bool:
    """A rank cannot depend on the run, so this guesses for a size that varies, and checks."""
    size = x.shape[axis]
    if isinstance(size, int):
        return size == 1
    example = example_of(size)
    if example == 1 or (example is None and is_named):
        return True  # Relay's operator checks it
    message = f"squeeze would drop dimension {axis} now that its size is 1, but ranks are fixed"
    require(calculate("not_equal", size_of(x, axis), 1), f"{message}; name only those to drop")
    return False


@row("permute", alias=Alias.VIEW)
def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = [axis_of(dim, x.rank) for dim in known_length(dims)]
    if sorted(axes) != list(range(x.rank)):
        raise Raises(f"{list(dims)} is no order of {x.rank} dimensions")
    if x.permuted:
        axes = [x.permuted.axes[axis] for axis in axes]
        x = x.permuted.source
    if axes == sorted(axes):
        return x
    result = op("transpose", [x], x.dtype, [x.shape[axis] for axis in axes], axes=axes)
    return replace(result, permuted=Permuted(x, tuple(axes)))


@row("transpose", "swapaxes", "swapdims", alias=Alias.VIEW)
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    a, b = axis_of(dim0, x.rank), axis_of(dim1, x.rank)
    return permute(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])


@row("t", "numpy_T", "matrix_H", alias=Alias.VIEW)
def reverse_axes(x: Tensor) -> Tensor:
    return permute(x, list(reversed(range(x.rank))))


@row("mT", "mH", "adjoint", alias=Alias.VIEW)
def transpose_matrices(x: Tensor) -> Tensor:
    return transpose(x, -1, -2)


@row("movedim", "moveaxis", alias=Alias.VIEW)
def movedim(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    sources, places = (
        [axis_of(dim, x.rank) for dim in (dims if isinstance(dims, Sequence) else [dims])]
        for dims in (source, destination)
    )
    order = [axis for axis in range(x.rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return permute(x, order[: x.rank])


@row("expand", "broadcast_to", alias=Alias.REPEATS, ignores=["implicit"])
def expand(x: Tensor, sizes: Sizes) -> Tensor:
    added = len(known_length(sizes)) - x.rank
    if added < 0 or -1 in sizes[:added]:
        raise Raises(f"a tensor of shape {x.shape} cannot be expanded to {len(sizes)} such sizes")
    sizes = [size_of(x, axis - added) if n == -1 else n for axis, n in enumerate(sizes)]
    shape = tuple(map(as_size, sizes))
    if shape == x.shape:
        return x
    if all(isinstance(size, int) for size in sizes):
        return op("broadcast_to", [x], x.dtype, shape, shape=sizes)
    old = (1,) * added + x.shape
    if all(before in (1, after) for before, after in zip(old, shape, strict=True)):
        # A loop that uses this can be compiled whole, unlike one with the operator below.
        counts = [n if before == 1 else 1 for before, n in zip(old, sizes, strict=True)]
        grown = [size if before == 1 else 1 for before, size in zip(old, shape, strict=True)]
        return where(op("dyn.zeros", [vector(counts)], "bool", grown, dtype="bool"), x, x)
    return op("dyn.broadcast_to", [x, vector(sizes)], x.dtype, shape)


@row("expand_as", alias=Alias.REPEATS)
def expand_as(x: Tensor, like: Tensor) -> Tensor:
    if x.shape == like.shape:
        return x
    if all(isinstance(size, int) for size in like.shape):
        return op("broadcast_to", [x], x.dtype, like.shape, shape=like.shape)
    return op("broadcast_to_like", [x, like], x.dtype, like.shape)


@row("broadcast_tensors", alias=Alias.REPEATS)
def broadcast_tensors(tensors: Sequence[Tensor]) -> list[Tensor]:
    if len({x.shape for x in known_length(tensors)}) == 1:
        return list(tensors)
    shape = broadcast(*(x.shape for x in tensors))
    blanks = [op("zeros_like", [x], x.dtype, x.shape) for x in tensors]
    like = reduce(Tensor.__or__, blanks)
    return [expand_as(x, Tensor(like.text, like.dtype, shape)) for x in tensors]


@row("repeat")
def repeat(x: Tensor, repeats: Sizes) -> Tensor:
    if len(known_length(repeats)) < x.rank:
        raise Raises(f"repeat needs at least {x.rank} counts")
    while x.rank < len(repeats):
        x = unsqueeze(x, 0)
    pairs = list(zip(x.shape, repeats, strict=True))
    if all(size == 1 or count == 1 for size, count in pairs) and -1 not in repeats:
        return expand(x, [count if size == 1 else -1 for size, count in pairs])
    shape = [product([size, as_size(n)]) for size, n in pairs]
    if all(isinstance(count, int) for count in repeats):
        return op("tile", [x], x.dtype, shape, reps=repeats) if set(repeats) - {1} else x
    return op("dyn.tile", [x, vector(repeats)], x.dtype, shape)


@row("tile")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    return repeat(x, [*[1] * (x.rank - len(known_length(repeats))), *repeats])


@row("repeat_interleave.self_int", ignores=["output_size"])
def repeat_each(x: Tensor, count: int | Scalar, dim: int | None) -> Tensor:
    x, axis = (flatten(x), 0) if dim is None else (x, axis_of(dim, x.rank))
    if isinstance(count, int):
        shape = with_size(x.shape, axis, product([x.shape[axis], count]))
        return op("repeat", [x], x.dtype, shape, repeats=count, axis=axis)
    sizes = [count if place == axis + 1 else -1 for place in range(x.rank + 1)]
    return flatten(expand(unsqueeze(x, axis + 1), sizes), axis, axis + 1)


@row("flip")
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in known_length(dims) if x.rank else []:
        x = unary("reverse", x, axis=axis_of(dim, x.rank))
    return x


row("flipud")(lambda x: flip(x, [0]))
row("fliplr")(lambda x: flip(x, [1]))


@row("atleast_1d.default", alias=Alias.VIEW)
def at_least_vector(x: Tensor) -> Tensor:
    return x if x.rank else unsqueeze(x, 0)


def scalar_as_vector(along_dim: Callable[..., Result]) -> Callable[..., Result]:
    """PyTorch lets an operator that works along a dimension take a tensor of rank 0."""

    @wraps(along_dim)
    def of_any_rank(x: Tensor, *arguments: Value, **named: Value) -> Value:
        if x.rank:
            return along_dim(x, *arguments, **named)
        result = along_dim(unsqueeze(x, 0), *arguments, **named)
        return map_leaves(lambda each: reshape(each, []), result)

    return of_any_rank


@row("atleast_2d.default", alias=Alias.VIEW)
def at_least_matrix(x: Tensor) -> Tensor:
    return x if x.rank > 1 else unsqueeze(at_least_vector(x), 0)


@row("pixel_shuffle")
def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    factor = constant(factor, "the factor")
    parts, first = unflatten(x, -3, [-1, factor, factor]), x.rank - 2
    spread = permute(parts, [*range(first), first + 2, first, first + 3, first + 1])
    return flatten(flatten(spread, -2, -1), -3, -2)
