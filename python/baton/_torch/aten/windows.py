"""Convolutions and pools, over one, two or three axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from baton._torch.aten.create import arange
from baton._torch.aten.index import along
from baton._torch.aten.reduce import place_of, reduction
from baton._torch.aten.shape import count_of, flatten, known_length, squeeze, unsqueeze
from baton._torch.emitter import Raises, Refused
from baton._torch.sizes import Size, constant, unknown
from baton._torch.table import layer_row, row
from baton._torch.values import Tensor, Value, arithmetic, is_float, op, size_of, sizes_of, where

Ints = int | Sequence[int]
CUDNN_SETTINGS = ("benchmark", "deterministic", "cudnn_enabled", "allow_tf32")


def per_axis(numbers: Ints, count: int, what: str) -> list[int]:
    """One number serves every axis."""
    listed = known_length(numbers if isinstance(numbers, Sequence) else [numbers])
    if len(listed) not in (1, count):
        raise Raises(f"the {what} has {len(listed)} numbers for {count} dimensions")
    return [constant(number, f"the {what}") for number in listed] * (count // len(listed))


@dataclass(frozen=True)
class Window:
    """How it slides along one axis."""

    size: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        return self.dilation * (self.size - 1) + 1

    def positions(self, length: Size, rounds_up: bool = False) -> Size:
        if not isinstance(length, int):
            return length if (self.stride, self.reach) == (1, 2 * self.padding + 1) else unknown()
        room = length + 2 * self.padding - self.reach
        last = -(-room // self.stride) if rounds_up else room // self.stride
        if last < 0:
            raise Raises(
                f"a window of {self.reach} does not fit a padded size of {room + self.reach}"
            )
        return last if rounds_up and last * self.stride >= length + self.padding else last + 1

    def spread(self, length: Size, extra: int) -> Size:
        """The size that a transposed convolution gives."""
        if not isinstance(length, int):
            return unknown()
        return (length - 1) * self.stride + self.reach - 2 * self.padding + extra


def windows_of(
    count: int, size: Value, stride: Ints, padding: Ints, dilation: Ints
) -> list[Window]:
    given = {"kernel size": size, "stride": stride, "padding": padding, "dilation": dilation}
    return list(map(Window, *(per_axis(numbers, count, what) for what, numbers in given.items())))


def attributes(windows: Sequence[Window]) -> dict[str, list[int] | None]:
    """Without those that Relay assumes."""

    def unless_all(usual: int, numbers: list[int]) -> list[int] | None:
        return None if set(numbers) == {usual} else numbers

    return {
        "strides": unless_all(1, [window.stride for window in windows]),
        "padding": unless_all(0, [window.padding for window in windows]),
        "dilation": unless_all(1, [window.dilation for window in windows]),
    }


def batched(count: int, x: Tensor, apply: Callable[[Tensor], Tensor]) -> Tensor:
    """PyTorch lets the batch's axis be left out."""
    if x.rank not in (count + 1, count + 2):
        raise Raises(
            f"a window over {count} dimensions cannot slide over a tensor of rank {x.rank}"
        )
    return apply(x) if x.rank == count + 2 else squeeze(apply(unsqueeze(x, 0)), 0)


@layer_row("convolution", "_convolution", ignores=CUDNN_SETTINGS)
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    is_transposed: bool,
    extra: Ints,
    groups: int,
) -> Tensor:
    count, is_same = weight.rank - 2, padding == "same"
    padding = 0 if isinstance(padding, str) else padding
    windows = windows_of(count, weight.shape[2:], stride, padding, dilation)
    options = {**attributes(windows), "groups": None if groups == 1 else groups}

    def forward(x: Tensor) -> Tensor:
        sizes = x.shape[2:] if is_same else map(Window.positions, windows, x.shape[2:])
        shape, auto_pad = (x.shape[0], weight.shape[0], *sizes), "same_upper" if is_same else None
        return op(f"nn.conv{count}d", [x, weight], x.dtype, shape, auto_pad=auto_pad, **options)

    def backward(x: Tensor) -> Tensor:
        extras = per_axis(extra, count, "output padding")
        channels = constant(weight.shape[1], "the number of channels") * groups
        shape = (x.shape[0], channels, *map(Window.spread, windows, x.shape[2:], extras))
        name = f"nn.conv{count}d_transpose"
        return op(name, [x, weight], x.dtype, shape, output_padding=extras, **options)

    result = batched(count, x, backward if is_transposed else forward)
    return result if bias is None else result + along(bias, 0, count + 1)


@layer_row("conv1d", "conv2d", "conv3d", "_convolution_mode")
def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Value) -> Tensor:
    stride, padding, dilation, groups = options
    return convolution(x, weight, bias, stride, padding, dilation, False, 0, groups)


@layer_row("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def convolve_transposed(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Value) -> Tensor:
    stride, padding, extra, groups, dilation = options
    return convolution(x, weight, bias, stride, padding, dilation, True, extra, groups)


def pool(
    kind: str,
    count: int,
    x: Tensor,
    size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    rounds_up: bool,
    **more: object,
) -> Tensor:
    windows = windows_of(count, size, stride or size, padding, dilation)
    options = {"pool_size": [window.size for window in windows], **attributes(windows), **more}

    def slide(x: Tensor) -> Tensor:
        sizes = map(partial(Window.positions, rounds_up=rounds_up), windows, x.shape[2:])
        name, dtype = f"nn.{kind}_pool{count}d", "int64" if kind == "argmax" else x.dtype
        return op(name, [x], dtype, (*x.shape[:2], *sizes), ceil_mode=rounds_up or None, **options)

    return batched(count, x, slide)


def max_pool_and_places(count: int, x: Tensor, *options: Value) -> tuple[Tensor, Tensor]:
    """PyTorch counts the places within each channel."""
    area = count_of(sizes_of(x)[-count:])
    places = arithmetic("floor_mod", pool("argmax", count, x, *options), area)
    return pool("max", count, x, *options), places


def average_pool(
    count: int,
    x: Tensor,
    size: Ints,
    stride: Ints,
    padding: Ints,
    rounds_up: bool,
    counts_padding: bool,
    divisor: int | None = None,
) -> Tensor:
    counts = counts_padding or divisor is not None or None
    means = pool("avg", count, x, size, stride, padding, 1, rounds_up, count_include_pad=counts)
    if divisor is None:
        return means
    if rounds_up:
        raise Refused("Baton's average pool cannot take both ceil_mode and divisor_override")
    if not is_float(x.dtype):
        raise Refused("Baton's average pool takes divisor_override only for floats")
    return means * math.prod(per_axis(size, count, "kernel size")) / divisor


def adaptive_pool(kind: str, count: int, x: Tensor, sizes: Ints) -> Tensor:
    """`kind` is "avg" or "max". A size that varies can only stay as it is."""
    given = sizes if isinstance(sizes, Sequence) else [sizes] * count
    pairs = list(zip(known_length(given), x.shape[-count:], strict=True))
    changed = [a - count for a, (new, old) in enumerate(pairs) if getattr(new, "size", new) != old]
    if all(given[axis] == 1 for axis in changed):
        return reduction("mean" if kind == "avg" else "max", x, changed, True) if changed else x
    wanted = per_axis(sizes, count, "output size")

    def shrink(x: Tensor) -> Tensor:
        name = f"nn.adaptive_{kind}_pool{count}d"
        return op(name, [x], x.dtype, (*x.shape[:2], *wanted), output_size=wanted)

    return batched(count, x, shrink)


def adaptive_max_pool(count: int, x: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The places cost a pass over the data for each window, but are seldom used."""
    insides = []
    spread = x
    for axis, parts in enumerate(known_length(sizes)):
        length = size_of(x, x.rank - count + axis)
        part = along(arange(parts), axis, 2 * count)
        place = along(arange(length), count + axis, 2 * count)
        insides.append(
            ((place + 1) * parts > part * length) & (place * parts < (part + 1) * length)
        )
        spread = unsqueeze(spread, -count - 1)
    candidates = flatten(where(reduce(Tensor.__and__, insides), spread, -math.inf), -count)
    return adaptive_pool("max", count, x, sizes), place_of("max", candidates, -1)


for axes in (1, 2, 3):
    row(f"max_pool{axes}d")(partial(pool, "max", axes))
    row(f"max_pool{axes}d_with_indices")(partial(max_pool_and_places, axes))
    layer_row(f"avg_pool{axes}d")(partial(average_pool, axes))
    layer_row(f"adaptive_avg_pool{axes}d")(partial(adaptive_pool, "avg", axes))
    row(f"adaptive_max_pool{axes}d")(partial(adaptive_max_pool, axes))
for axes in (2, 3):
    layer_row(f"_adaptive_avg_pool{axes}d")(partial(adaptive_pool, "avg", axes))
