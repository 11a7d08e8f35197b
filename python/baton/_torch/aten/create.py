"""New tensors, copies and conversions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from baton._torch import lists
from baton._torch.aten.shape import Sizes, expand_as, known_length, reshape, squeeze, unsqueeze
from baton._torch.emitter import Raises, Refused, current
from baton._torch.flow import counted_loop
from baton._torch.numbers import calculate, convert
from baton._torch.sizes import Size, product, unknown
from baton._torch.table import Alias, row
from baton._torch.types import NumberType, leaves
from baton._torch.values import (
    NUMBER_DTYPES,
    Number,
    Operand,
    RunList,
    Scalar,
    Tensor,
    Value,
    as_number,
    as_size,
    cast,
    compare,
    dtype_of,
    is_float,
    kind_of,
    op,
    result_dtype,
    size_of,
    unary,
    vector,
    where,
)


@row("full")
def full(sizes: Sizes, value: Number, *, dtype: Value = None) -> Tensor:
    name = dtype_of(dtype, result_dtype(value))
    shape = [as_size(size) for size in known_length(sizes)]
    if not shape:
        return cast(value, name)
    if any(isinstance(size, Scalar) for size in sizes):
        return op("dyn.full", [cast(value, name), vector(sizes)], name, shape, dtype=name)
    if repr(value) in ("0", "1"):
        return op("ones" if value else "zeros", [], name, shape, shape=sizes, dtype=name)
    return op("full", [cast(value, name)], name, shape, shape=sizes, dtype=name)


@row("new_full")
def new_full(x: Tensor, sizes: Sizes, value: Number, *, dtype: Value = None) -> Tensor:
    return full(sizes, value, dtype=dtype_of(dtype, x.dtype))


@row("full_like", "fill")
def full_like(x: Tensor, value: Operand, *, dtype: Value = None) -> Tensor:
    return expand_as(cast(value, dtype_of(dtype, x.dtype)), x)


def filled(value: int, sizes: Sizes, *, dtype: Value = None) -> Tensor:
    return full(sizes, value, dtype=dtype_of(dtype))


def new_filled(value: int, x: Tensor, sizes: Sizes, *, dtype: Value = None) -> Tensor:
    return new_full(x, sizes, value, dtype=dtype)


def filled_like(value: int, x: Tensor, *, dtype: Value = None) -> Tensor:
    return full_like(x, value, dtype=dtype)


for word, number in (("zeros", 0), ("ones", 1), ("empty", 0)):
    row(word)(partial(filled, number))
    row(f"new_{word}")(partial(new_filled, number))
    row(f"{word}_like")(partial(filled_like, number))
row("zero")(partial(filled_like, 0))


@row("scalar_tensor")
def scalar_tensor(value: Number, *, dtype: Value = None) -> Tensor:
    return cast(value, dtype_of(dtype))


@row("tensor")
@row("as_tensor", alias=Alias.SAME)
def tensor(data: Value, *, dtype: Value = None) -> Tensor:
    if isinstance(data, Tensor):
        return cast(data, dtype_of(dtype, data.dtype))
    if any(isinstance(leaf, RunList) for leaf in leaves(data)):
        exact = of_run_list(lists.as_run_list(data))
        result = cast(exact, dtype_of(dtype, result_dtype(kind_of(exact)(0))))
        return replace(result, from_bools=exact.dtype == "bool")
    numbers = list(leaves(data))
    name = dtype_of(dtype, result_dtype(*numbers) if numbers else None)
    shape, level = [], [data]
    while level and isinstance(level[0], list):
        shape.append(len(level[0]))
        if any(len(part) != shape[-1] for part in level):
            raise Raises("the lists for a tensor differ in length")
        level = [inner for part in level for inner in part]
    if not shape:
        return cast(data, name)
    if not numbers:
        return full(shape, 0, dtype=name)
    return replace(reshape(vector(numbers, name), shape), from_bools=kind_of(numbers[0]) is bool)


def of_run_list(data: RunList) -> Tensor:
    """Of numbers, or of such lists."""
    if not isinstance(data.item, NumberType):

        def step(t: Scalar, done: lists.List) -> list[Value]:
            return [lists.concatenate(done, [of_run_list(lists.item(data, t))])]

        (rows,) = counted_loop(lists.length(data), [[]], step)
        return op(
            "@stack", [rows], rows.item.dtype, [unknown() for _ in range(len(rows.item.shape) + 1)]
        )
    return op("@stack", [data], NUMBER_DTYPES[data.item.kind], [unknown()])


@row("arange")
def arange(*bounds: Number, dtype: Value = None) -> Tensor:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    is_whole = float not in map(kind_of, bounds)
    count: Size = unknown()
    if step == 0:
        raise Raises("the step of arange is zero")
    if not any(isinstance(bound, Scalar) for bound in bounds):
        count = max(math.ceil(calculate("divide", calculate("subtract", stop, start), step)), 0)
    elif is_whole and (start, step) == (0, 1) and isinstance(stop, Scalar):
        count = as_size(stop)
    exact = "int64" if is_whole else "float64"
    steps = op("arange", [cast(n, exact) for n in (start, stop, step)], exact, [count], dtype=exact)
    name = dtype_of(dtype, "int64" if is_whole else None)
    if not is_whole and not is_float(name):
        # PyTorch counts the elements with the floats, and then truncates the start and the step.
        steps = arange(size_of(steps, 0)) * convert(step, int) + convert(start, int)
    return cast(steps, name)


@row("linspace")
def linspace(start: Operand, end: Operand, steps: Number, *, dtype: Value = None) -> Tensor:
    """Each half is measured from its own end. For integers, the ends are truncated first."""
    name = dtype_of(dtype)
    start, end = (cast(x if is_float(name) else cast(x, name), "float64") for x in (start, end))
    gaps = calculate("maximum", calculate("subtract", steps, 1), 1)
    places, width = arange(steps, dtype="float64"), (end - start) / gaps
    is_early = places < calculate("maximum", calculate("floor_divide", steps, 2), 1)
    return cast(where(is_early, start + places * width, end - (gaps - places) * width), name)


def cosine_window(
    length: Number,
    periodic: bool = True,
    level: Number = 0.54,
    swing: Number = 0.46,
    *,
    dtype: Value = None,
) -> Tensor:
    period = length if periodic else calculate("subtract", length, 1)
    window = level - unary("cos", arange(length, dtype="float64") * (2 * math.pi) / period) * swing
    return cast(where(calculate("equal", length, 1), 1, window), dtype_of(dtype))


row("hamming_window")(cosine_window)
row("hann_window")(
    lambda n, periodic=True, *, dtype: cosine_window(n, periodic, 0.5, 0.5, dtype=dtype)
)


@row("eye")
def eye(rows: Number, columns: Number | None = None, *, dtype: Value = None) -> Tensor:
    across = arange(rows if columns is None else columns)
    return cast(compare("equal", unsqueeze(arange(rows), 1), across), dtype_of(dtype))


def above_diagonal(x: Tensor) -> Tensor:
    """How far each place of a matrix is to the right of the diagonal."""
    return arange(size_of(x, x.rank - 1)) - unsqueeze(arange(size_of(x, x.rank - 2)), 1)


@row("triu")
def triu(x: Tensor, diagonal: Number = 0) -> Tensor:
    return where(above_diagonal(x) >= diagonal, x, False)


@row("tril")
def tril(x: Tensor, diagonal: Number = 0) -> Tensor:
    return where(above_diagonal(x) <= diagonal, x, False)


@row("meshgrid", alias=Alias.REPEATS)
def meshgrid(vectors: Sequence[Tensor], *, indexing: str = "ij") -> list[Tensor]:
    shape = [product(each.shape) for each in known_length(vectors)]
    shape[:2] = shape[1::-1] if indexing == "xy" else shape[:2]
    grids = op("meshgrid", [vectors], vectors[0].dtype, shape, indexing=indexing)
    return [replace(grids, text=text) for text in current().let_fields(grids.text, len(vectors))]


@row("clone", "lift_fresh_copy", "alias_copy", "detach_copy")
@row("contiguous", alias=Alias.MAYBE)
@row("detach", "alias", "lift_fresh", "cpu", "resolve_conj", "resolve_neg", alias=Alias.SAME)
@row("positive", "conj", "real", "prim::data", alias=Alias.SAME)
def same_elements(x: Tensor) -> Tensor:
    return x


@row("copy")
def copy(x: Tensor, source: Operand) -> Tensor:
    source = cast(source, x.dtype)
    while source.rank > x.rank:
        source = squeeze(source, 0) if source.shape[0] == 1 else reshape(source, [])
    return expand_as(source, x)


@row("_to_copy")
def to_copy(x: Tensor, *, dtype: Value = None) -> Tensor:
    return cast(x, dtype_of(dtype, x.dtype))


@row("to", alias=Alias.SAME)
def to(x: Tensor, *options: Value, dtype: Value = None, copy: bool = False) -> Tensor:
    """The overloads end with `copy`, behind an element type or a tensor to take that from."""
    if options:
        *targets, copy = options
        dtype = targets[0] if targets else None
    converted = cast(x, dtype.dtype if isinstance(dtype, Tensor) else dtype_of(dtype, x.dtype))
    return replace(converted) if copy else converted


@row("type_as", alias=Alias.SAME)
def type_as(x: Tensor, like: Tensor) -> Tensor:
    return cast(x, like.dtype)


@row("item", "_local_scalar_dense", "ScalarImplicit")
def item(x: Operand) -> Value:
    if not isinstance(x, Tensor):
        return x
    if isinstance(count := product(x.shape), int) and count != 1:
        raise Raises(f"a tensor of {count} elements cannot be converted to a number")
    return as_number(reshape(x, []))


def as_kind(kind: type, x: Value) -> Value:
    if isinstance(x, str):
        raise Refused("Baton does not convert strings to numbers")
    return convert(item(x), kind)


row("Bool", "is_nonzero")(partial(as_kind, bool))
row("Int", "IntImplicit")(partial(as_kind, int))
row("Float", "FloatImplicit")(partial(as_kind, float))
