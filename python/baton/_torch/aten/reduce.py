"""Reductions, running sums, sorting and searching."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from baton._torch.aten.shape import (
    broadcast_tensors,
    count_of,
    expand_as,
    flatten,
    scalar_as_vector,
    squeeze,
    unsqueeze,
)
from baton._torch.aten.subscripts import on_axes, read
from baton._torch.emitter import Refused, current
from baton._torch.flow import branch
from baton._torch.numbers import calculate
from baton._torch.sizes import axis_of, unknown, with_size
from baton._torch.table import arithmetic_row, first_result, layer_row, row
from baton._torch.values import (
    Number,
    Scalar,
    Tensor,
    Value,
    arithmetic,
    as_float,
    as_number,
    as_size,
    call_text,
    cast,
    compare,
    dtype_of,
    is_float,
    op,
    require,
    result_dtype,
    size_of,
    sizes_of,
    unary,
    where,
)

Dims = int | Sequence[int] | None


def axes_of(x: Tensor, dim: Dims) -> list[int]:
    """None and an empty list mean all."""
    dims = dim if isinstance(dim, Sequence) else [] if dim is None else [dim]
    return sorted({axis_of(each, x.rank) for each in dims} or range(x.rank))[: x.rank]


def reduction(
    name: str, x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: str | None = None
) -> Tensor:
    """Relay's reduction of this name, whose result is `dtype` if not of the operand's type."""
    axes = axes_of(x, dim)
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdim or a not in axes]
    return op(name, [x], dtype or x.dtype, shape, axis=axes or None, keepdims=keepdim or None)


def widened(x: Tensor, dtype: Value) -> Tensor:
    return cast(x, dtype_of(dtype, x.dtype if is_float(x.dtype) else "int64"))


@layer_row("sum")
def total(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Value = None) -> Tensor:
    return reduction("sum", widened(x, dtype), dim, keepdim)


@layer_row("prod")
def prod(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Value = None) -> Tensor:
    return reduction("prod", widened(x, dtype), dim, keepdim)


@layer_row("mean")
def mean(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Value = None) -> Tensor:
    return reduction("mean", as_float(widened(x, dtype)), dim, keepdim)


@layer_row("nansum")
def nansum(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Value = None) -> Tensor:
    return total(where(compare("equal", x, x), x, False), dim, keepdim, dtype=dtype)


@layer_row("nanmean")
def nanmean(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Value = None) -> Tensor:
    return nansum(x, dim, keepdim, dtype=dtype) / total(compare("equal", x, x), dim, keepdim)


@row("count_nonzero")
def count_nonzero(x: Tensor, dim: Dims = None) -> Tensor:
    return total(cast(x, "bool"), dim)


def truth(name: str, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    found = reduction(name, cast(x, "bool"), dim, keepdim)
    return cast(found, "uint8") if x.dtype == "uint8" else found


def extreme(name: str, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return reduction(name, x, dim, keepdim)


def place_of(name: str, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return cast(reduction(f"arg{name}", x, dim, keepdim, "int32"), "int64")


def extreme_and_place(name: str, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    return reduction(name, x, dim, keepdim), place_of(name, x, dim, keepdim)


for word in ("all", "any"):
    row(word)(partial(truth, word))
for word in ("max", "min"):
    row(f"a{word}", f"{word}.default")(partial(extreme, word))
    row(f"arg{word}")(partial(place_of, word))
    row(f"{word}.dim")(partial(extreme_and_place, word))


@row("aminmax")
def aminmax(x: Tensor, *, dim: int | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    return reduction("min", x, dim, keepdim), reduction("max", x, dim, keepdim)


@row("equal")
def all_equal(a: Tensor, b: Tensor) -> Value:
    pairs = zip(sizes_of(a), sizes_of(b), strict=False)
    alike = a.rank == b.rank
    for m, n in pairs:
        alike = calculate("logical_and", alike, calculate("equal", m, n))
    return branch(alike, lambda: as_number(reduction("all", compare("equal", a, b))), lambda: False)


def spread(
    x: Tensor, *options: Value, correction: Value = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The variance and the mean. The overloads take (unbiased), (dim, unbiased, keepdim) or dim."""
    if len(options) == 3:
        dim, correction, keepdim = options
    elif isinstance(options[0], bool):
        dim, correction = None, options[0]
    else:
        dim, correction = options[0], 1 if correction is None else correction
    centred = x - mean(x, dim, True)
    count = count_of([size_of(x, axis) for axis in axes_of(x, dim)])
    freedom = calculate("maximum", calculate("subtract", count, correction), 0)
    return total(centred * centred, dim, keepdim) / freedom, mean(x, dim, keepdim)


def deviation(
    x: Tensor, *options: Value, correction: Value = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    variance, average = spread(x, *options, correction=correction, keepdim=keepdim)
    return unary("sqrt", variance), average


layer_row("var_mean")(spread)
layer_row("std_mean")(deviation)
layer_row("var")(first_result(spread))
layer_row("std")(first_result(deviation))


@layer_row("norm", "linalg_vector_norm")
def norm(
    x: Tensor, p: Value = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Value = None
) -> Tensor:
    x = cast(x, dtype_of(dtype, x.dtype))
    if p is None or p == 2:
        return unary("sqrt", total(x * x, dim, keepdim))
    if isinstance(p, Scalar):
        raise Refused("the order of a norm must be a constant")
    if math.isinf(p):
        return reduction("max" if p > 0 else "min", unary("abs", x), dim, keepdim)
    if p in (0, 1):
        return total(unary("abs", x) if p else cast(cast(x, "bool"), x.dtype), dim, keepdim)
    return arithmetic("power", total(arithmetic("power", unary("abs", x), p), dim, keepdim), 1 / p)


layer_row("frobenius_norm")(lambda x, dim, keepdim: norm(x, 2, dim, keepdim))


@layer_row("linalg_norm")
def linalg_norm(x: Tensor, p: Value, dim: Dims, keepdim: bool, *, dtype: Value = None) -> Tensor:
    if p not in (None, "fro") and len(axes_of(x, dim)) != 1:
        raise Refused("of the matrix norms, Baton has only the Frobenius norm")
    return norm(x, None if p == "fro" else p, dim, keepdim, dtype=dtype)


@arithmetic_row("dist")
def distance(a: Tensor, b: Tensor, p: Value) -> Tensor:
    return norm(a - b, p)


@arithmetic_row("pairwise_distance")
def pairwise_distance(a: Tensor, b: Tensor, p: Value, eps: Number, keepdim: bool) -> Tensor:
    return norm(a - b + eps, p, -1, keepdim)


@layer_row("cdist", ignores=["compute_mode"])
def all_distances(a: Tensor, b: Tensor, p: Value) -> Tensor:
    return norm(unsqueeze(a, -2) - unsqueeze(b, -3), p, -1)


@arithmetic_row("cosine_similarity")
def cosine_similarity(a: Tensor, b: Tensor, dim: int, eps: Number) -> Tensor:
    a, b = (
        x / arithmetic("maximum", norm(x, 2, dim, True), eps) for x in broadcast_tensors([a, b])
    )
    return total(a * b, dim)


@layer_row("logsumexp")
def logsumexp(x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    return reduction("logsumexp", as_float(x), dim, keepdim)


def running(name: str, x: Tensor, dim: int, *, dtype: Value = None) -> Tensor:
    x = widened(x, dtype)
    return unary(name, x, axis=axis_of(dim, x.rank)) if x.rank else x


for word in ("cumsum", "cumprod"):
    layer_row(word)(partial(running, word))


@row("topk", ignores=["sorted"])
@scalar_as_vector
def topk(x: Tensor, k: int | Scalar, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    axis = axis_of(dim, x.rank)
    require(calculate("greater_equal", k, 0), "the k of topk is negative")
    options = {"axis": axis, "is_ascend": not largest, "dtype": "int64"}
    name, operands = ("topk", [x]) if isinstance(k, int) else ("dyn.topk", [x, k])
    text = call_text(name, *operands, k=k if isinstance(k, int) else None, **options)
    shape = with_size(x.shape, axis, as_size(k))
    values, places = map(Tensor, current().let_fields(text, 2), (x.dtype, "int64"), (shape, shape))
    if isinstance(k, int) and k > 0:
        return values, places
    # To Relay, a k of 0 means all.
    first = on_axes(x, {axis: slice(k)})
    return read(values, first, shape), read(places, first, shape)


@row("argsort", ignores=["stable"])
@scalar_as_vector
def argsort(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    axis, ascends = axis_of(dim, x.rank), not descending
    return op("argsort", [x], "int64", x.shape, axis=axis, is_ascend=ascends, dtype="int64")


@row("sort", ignores=["stable"])
@scalar_as_vector
def sort(x: Tensor, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    values = unary("sort", x, axis=axis_of(dim, x.rank), is_ascend=not descending)
    return values, argsort(x, dim, descending)


@row("median")
@scalar_as_vector
def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Value:
    """The lower of two middle elements, or NaN if there is one, which sorts last."""
    data, axis = (flatten(x), 0) if dim is None else (x, axis_of(dim, x.rank))
    last = calculate("subtract", size_of(data, axis), 1)
    has_nan = reduction("any", compare("not_equal", data, data), axis, True)
    place = where(has_nan, last, calculate("floor_divide", last, 2))
    both = at_rank(data, axis, place, keepdim)
    return both[0] if dim is None else both


def at_rank(x: Tensor, axis: int, place: Tensor, keepdim: bool) -> tuple[Tensor, ...]:
    both = (
        op("gather", [each, place], each.dtype, place.shape, axis=axis) for each in sort(x, axis)
    )
    return tuple(each if keepdim else squeeze(each, axis) for each in both)


@row("kthvalue")
@scalar_as_vector
def kthvalue(x: Tensor, k: Number, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    require(calculate("greater", k, 0), "the k of kthvalue counts from 1")
    place = expand_as(cast(calculate("subtract", k, 1), "int64"), reduction("sum", x, dim, True))
    return at_rank(x, axis_of(dim, x.rank), place, keepdim)


@row("searchsorted")
def searchsorted(
    edges: Tensor,
    x: Value,
    *,
    out_int32: bool,
    right: bool,
    side: Value = None,
) -> Tensor:
    common = result_dtype(edges, x)
    x, dtype = cast(x, common), "int32" if out_int32 else "int64"
    right = right or side == "right"
    return op("searchsorted", [cast(edges, common), x], dtype, x.shape, right=right, dtype=dtype)


@row("bucketize")
def bucketize(x: Value, edges: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    return searchsorted(edges, x, out_int32=out_int32, right=right)


@row("nonzero", "argwhere")
def nonzero(x: Tensor) -> Tensor:
    return cast(op("argwhere", [x], "int32", [unknown(), x.rank]), "int64")
