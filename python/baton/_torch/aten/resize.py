"""Padding and interpolation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from baton._torch.aten.create import arange
from baton._torch.aten.index import along
from baton._torch.aten.shape import Sizes, known_length, reshape
from baton._torch.aten.subscripts import Index
from baton._torch.emitter import Raises
from baton._torch.flow import branch
from baton._torch.numbers import calculate, convert
from baton._torch.sizes import Size, unknown, with_size
from baton._torch.table import layer_row, row
from baton._torch.values import (
    Number,
    Tensor,
    Value,
    cast,
    is_float,
    op,
    require,
    size_of,
    vector,
    where,
)

PAD_MODES = {"constant": None, "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
# The slope of PyTorch's cubic kernel, one step from its centre.
CUBIC_SLOPE = -0.75
# PyTorch has another kernel for results whose height and width add up to no more than this.
SMALL_IMAGE = 128


def padded_size(size: Size, pair: Sequence[Index]) -> Size:
    known = [number for number in (size, *pair) if isinstance(number, int)]
    return sum(known) if len(known) == 3 else size if list(pair) == [0, 0] else unknown()


@row("pad")
def pad(x: Tensor, widths: Sizes, mode: str = "constant", value: Number | None = None) -> Tensor:
    """The widths start at the last axis."""
    if len(known_length(widths)) % 2 or len(widths) > 2 * x.rank or mode not in PAD_MODES:
        raise Raises(f"a tensor of rank {x.rank} cannot be padded by {len(widths)} {mode!r} widths")
    if mode == "circular" and any(not isinstance(n, int) or n < 0 for n in widths):
        # PyTorch wraps around what is left after cropping.
        x = pad(x, [calculate("minimum", width, 0) for width in widths])
        widths = [calculate("maximum", width, 0) for width in widths]
    pairs = [list(widths[2 * back : 2 * back + 2]) or [0, 0] for back in reversed(range(x.rank))]
    for axis, pair in enumerate(pairs):
        for width in pair if mode == "reflect" else []:
            fits = width == 0 or calculate("less", width, size_of(x, axis))
            require(fits, "a reflected border must be narrower than the tensor")
    shape = list(map(padded_size, x.shape, pairs))
    filler = cast(0 if value is None else value, x.dtype)
    if all(isinstance(width, int) for width in widths):
        return op("nn.pad", [x, filler], x.dtype, shape, pad_width=pairs, pad_mode=PAD_MODES[mode])
    table = reshape(vector([width for pair in pairs for width in pair]), [x.rank, 2])
    return op("dyn.nn.pad", [x, table, filler], x.dtype, shape, pad_mode=PAD_MODES[mode])


row("constant_pad_nd")(lambda x, widths, value: pad(x, widths, "constant", value))
row("_pad_circular")(partial(pad, mode="circular"))
for axes in (1, 2, 3):
    row(f"reflection_pad{axes}d")(partial(pad, mode="reflect"))
    row(f"replication_pad{axes}d")(partial(pad, mode="replicate"))


# Resamples one axis to a size. PyTorch steps by the inverse of the factor, if there is one.
Resample = Callable[[Tensor, int, Index, Number | None], Tensor]


def step_of(length: Index, size: Index, factor: Number | None, dtype: str) -> Tensor:
    """How far apart the samples are, rounded as PyTorch rounds it."""
    if factor is None:
        return cast(length, dtype) / cast(size, dtype)
    return cast(calculate("divide", 1.0, factor), dtype)


def nearest(offset: float, x: Tensor, axis: int, size: Index, factor: Number | None) -> Tensor:
    step = step_of(size_of(x, axis), size, factor, "float32")
    places = cast((arange(size, dtype="float32") + offset) * step, "int64")
    return op("take", [x, places], x.dtype, with_size(x.shape, axis, *places.shape), axis=axis)


def nearest_2d(x: Tensor, sizes: Sizes | None, *factors: Value) -> Tensor:
    """For a small result, PyTorch ignores a factor that keeps a size or doubles it, as 2.05 may."""

    def resample(part: Tensor, axis: int, size: Index, factor: Number | None) -> Tensor:
        if factor is None or factor in (1, 2):
            return nearest(0.0, part, axis, size, factor)
        length = size_of(x, axis)
        for whole in (1.0, 2.0):
            is_whole = calculate("equal", calculate("multiply", length, whole), size)
            applies = calculate("logical_and", is_small, is_whole)
            factor = branch(applies, partial(float, whole), partial(convert, factor, float))
        return nearest(0.0, part, axis, size, factor)

    height, width = sizes_and_factors(x, sizes, factors)[0]
    is_small = calculate("less_equal", calculate("add", height, width), SMALL_IMAGE)
    return resize(resample, x, sizes, *factors)


def blend(
    is_cubic: bool, aligns_corners: bool, x: Tensor, axis: int, size: Index, factor: Number | None
) -> Tensor:
    if not is_float(x.dtype):
        raise Raises(f"Baton interpolates only floats, not {x.dtype}")
    length, samples = size_of(x, axis), arange(size, dtype=x.dtype)
    if aligns_corners:
        gaps = calculate("maximum", calculate("subtract", size, 1), 1)
        places = samples * step_of(calculate("subtract", length, 1), gaps, None, x.dtype)
    else:
        places = (samples + 0.5) * step_of(length, size, factor, x.dtype) - 0.5
    if not is_cubic and factor is not None:
        places = where(calculate("equal", length, size), samples, places)
    slope = f"Some({CUBIC_SLOPE}f64)" if is_cubic else "None"
    operands = x, axis, along(cast(places, "float64"), axis, x.rank), slope, "1f64", False
    return op("@nn.interpolate", operands, x.dtype, with_size(x.shape, axis, *samples.shape))


def sizes_and_factors(
    x: Tensor, sizes: Sizes | None, factors: Sequence[Value]
) -> tuple[Sizes, Sequence[Value]]:
    """The overloads take the factors one by one, or as a list that may stand for the sizes."""
    if len(factors) == 1 and (factors[0] is None or isinstance(factors[0], list)):
        factors = tuple(factors[0] or [None] * (x.rank - 2))
    if sizes is None:
        lengths = (size_of(x, axis) for axis in range(2, x.rank))
        sizes = [
            convert(size, int) for size in map(partial(calculate, "multiply"), lengths, factors)
        ]
    if not len(known_length(sizes)) == len(factors) == x.rank - 2:
        raise Raises(f"a tensor of rank {x.rank} cannot be resized to {len(sizes)} sizes")
    return sizes, factors


def resize(resample: Resample, x: Tensor, sizes: Sizes | None, *factors: Value) -> Tensor:
    sizes, each = sizes_and_factors(x, sizes, factors)
    for axis, size, factor in zip(range(2, x.rank), sizes, each, strict=True):
        x = resample(x, axis, size, factor)
    return x


def interpolate(
    is_cubic: bool, x: Tensor, sizes: Sizes | None, aligns_corners: bool, *factors: Value
) -> Tensor:
    return resize(partial(blend, is_cubic, aligns_corners), x, sizes, *factors)


for axes in (1, 2, 3):
    row(f"_upsample_nearest_exact{axes}d")(partial(resize, partial(nearest, 0.5)))
row("upsample_nearest1d", "upsample_nearest3d")(partial(resize, partial(nearest, 0.0)))
row("upsample_nearest2d")(nearest_2d)
layer_row("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")(
    partial(interpolate, False)
)
layer_row("upsample_bicubic2d")(partial(interpolate, True))
