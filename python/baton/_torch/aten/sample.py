"""Cutting images into windows, adding those up again, and reading at fractional places."""

from __future__ import annotations

from collections.abc import Sequence

from baton._torch.aten.create import arange
from baton._torch.aten.index import pick
from baton._torch.aten.resize import pad
from baton._torch.aten.shape import (
    flatten,
    known_length,
    permute,
    squeeze,
    unsqueeze,
)
from baton._torch.aten.subscripts import Index
from baton._torch.aten.windows import Ints, batched, per_axis, windows_of
from baton._torch.emitter import Raises
from baton._torch.numbers import calculate
from baton._torch.sizes import constant, unknown
from baton._torch.table import layer_row, row
from baton._torch.values import Tensor, as_size, cast, op, require, size_of, vector


@row("im2col")
def im2col(x: Tensor, size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor:
    windows = windows_of(2, size, stride, padding, dilation)

    def cut(images: Tensor) -> Tensor:
        for axis, window in ((3, windows[1]), (2, windows[0])):
            if window.padding:
                images = pad(images, [0, 0] * (images.rank - 1 - axis) + [window.padding] * 2)
            room = calculate("subtract", size_of(images, axis), window.reach)
            require(calculate("greater_equal", room, 0), "the window is larger than the image")
            starts = arange(0, calculate("add", room, 1), window.stride)
            taps = arange(0, window.reach, window.dilation)
            images = pick(images, axis, unsqueeze(taps, 1) + starts)
        return flatten(flatten(permute(images, [0, 1, 2, 4, 3, 5]), 4), 1, 3)

    return batched(2, x, cut)


@layer_row("col2im")
def col2im(
    x: Tensor,
    image: Sequence[Index],
    window: Sequence[Index],
    dilation: Ints,
    padding: Ints,
    stride: Ints,
) -> Tensor:
    if x.rank == 2:
        return squeeze(col2im(unsqueeze(x, 0), image, window, dilation, padding, stride), 0)
    if x.rank != 3:
        raise Raises(f"fold takes a tensor of rank 2 or 3, not {x.rank}")
    if x.dtype == "bool":
        return col2im(cast(x, "int32"), image, window, dilation, padding, stride) > 0
    image, window = (known_length(sizes) * (3 - len(sizes)) for sizes in (image, window))
    rows, height, width = x.shape[1], *window
    are_known = isinstance(rows, int) and isinstance(height, int) and isinstance(width, int)
    channels = rows // (height * width) if are_known else unknown()
    return op(
        "nn.col2im",
        [x, vector(image), vector(window)],
        x.dtype,
        (x.shape[0], channels, *map(as_size, image)),
        strides=per_axis(stride, 2, "stride"),
        dilation=per_axis(dilation, 2, "dilation"),
        padding=per_axis(padding, 2, "padding") * 2,
    )


@row("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, method: int, padding: int, aligns: bool) -> Tensor:
    if x.rank != grid.rank or x.rank not in (4, 5):
        raise Raises("grid_sample takes an input and a grid that both have rank 4, or 5")
    return op(
        "nn.grid_sample",
        [x, grid],
        x.dtype,
        (*x.shape[:2], *grid.shape[1:-1]),
        method=("linear", "nearest", "cubic")[constant(method, "the mode")],
        padding_mode=("zeros", "border", "reflection")[constant(padding, "the padding mode")],
        align_corners=aligns,
    )
