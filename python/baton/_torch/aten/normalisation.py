"""Layer, RMS, batch, instance, group and weight normalisation."""

from __future__ import annotations

from functools import partial

import numpy as np

from baton._torch.aten.activation import refuse_training
from baton._torch.aten.create import full
from baton._torch.aten.index import along
from baton._torch.aten.reduce import norm
from baton._torch.aten.shape import Sizes, flatten, known_length, reshape_like, unflatten
from baton._torch.emitter import Raises
from baton._torch.numbers import calculate
from baton._torch.promotion import Promotion
from baton._torch.sizes import axis_of
from baton._torch.table import first_result, layer_row, row
from baton._torch.values import Number, Scalar, Tensor, cast, op, op_tuple, require, size_of, unary

Optional = Tensor | None


def normalised(name: str, count: int, x: Tensor, axes: list[int], eps: Number) -> list[Tensor]:
    """What a function of the prelude makes of the tensor, and then `count` statistics."""
    if not axes:
        raise Raises(f"a tensor of rank {x.rank} has no dimension to normalise over")
    reduced = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return op_tuple(name, [x, str(axes), cast(eps, x.dtype)], x.dtype, x.shape, *[reduced] * count)


# With the mean, and the inverse of the deviation.
standardised = partial(normalised, "@nn.standardise", 2)


def affine(x: Tensor, gain: Optional, shift: Optional) -> Tensor:
    scaled = x if gain is None else x * gain
    return cast(scaled if shift is None else scaled + shift, x.dtype)


def by_channel(x: Tensor, gain: Optional, shift: Optional) -> Tensor:
    return affine(x, *(each and along(each, 1, x.rank) for each in (gain, shift)))


def last_axes(x: Tensor, sizes: Sizes) -> list[int]:
    """The last axes, which must have these sizes."""
    if not 0 < len(known_length(sizes)) <= x.rank:
        raise Raises(f"a tensor of rank {x.rank} cannot be normalised over {len(sizes)} dimensions")
    axes = list(range(x.rank - len(sizes), x.rank))
    for axis, size in zip(axes, sizes, strict=True):
        fits = calculate("equal", size_of(x, axis), size)
        require(fits, "the tensor does not end in the shape to normalise")
    return axes


@layer_row("layer_norm", ignores=["cudnn_enable"])
def layer_norm(x: Tensor, sizes: Sizes, gain: Optional, shift: Optional, eps: Number) -> Tensor:
    axes = last_axes(x, sizes)
    is_plain = len(axes) == 1 and not isinstance(eps, Scalar)
    if is_plain and gain is not None and shift is not None:
        return op("nn.layer_norm", [x, gain, shift], x.dtype, x.shape, epsilon=eps)
    return affine(standardised(x, axes, eps)[0], gain, shift)


@layer_row("native_layer_norm")
def native_layer_norm(
    x: Tensor, sizes: Sizes, gain: Optional, shift: Optional, eps: Number
) -> tuple[Tensor, ...]:
    return layer_norm(x, sizes, gain, shift, eps), *standardised(x, last_axes(x, sizes), eps)[1:]


@row("_fused_rms_norm", promotion=Promotion.STATISTICS)
def fused_rms_norm(
    x: Tensor, sizes: Sizes, gain: Optional, eps: Number | None
) -> tuple[Tensor, Tensor]:
    eps = float(np.finfo(x.dtype).eps) if eps is None else eps
    result, inverse = normalised("@nn.rms_norm", 1, x, last_axes(x, sizes), eps)
    return affine(result, gain, None), inverse


layer_row("rms_norm")(first_result(fused_rms_norm))


def with_statistics(
    x: Tensor, gain: Optional, shift: Optional, average: Tensor, variance: Tensor, eps: Number
) -> Tensor:
    numbers = (cast(each, x.dtype) for each in (gain or 1, shift or 0, average, variance, eps))
    return op("@nn.batch_norm", [x, max(x.rank - 2, 0), *numbers], x.dtype, x.shape)


@layer_row("native_batch_norm", "_native_batch_norm_legit.default", ignores=["momentum"])
def native_batch_norm(
    x: Tensor,
    gain: Optional,
    shift: Optional,
    average: Optional,
    variance: Optional,
    training: bool,
    eps: Number,
) -> tuple[Tensor, ...]:
    if average is not None and variance is not None:
        refuse_training("batch normalisation", training)
        nothing = full([0], 0, dtype=x.dtype)
        return with_statistics(x, gain, shift, average, variance, eps), nothing, nothing
    result, *statistics = standardised(x, [0, *range(2, x.rank)], eps)
    return by_channel(result, gain, shift), *map(flatten, statistics)


layer_row("batch_norm", ignores=["momentum", "cudnn_enabled"])(first_result(native_batch_norm))
layer_row("_native_batch_norm_legit.no_stats", ignores=["momentum"])(
    lambda x, gain, shift, *rest: native_batch_norm(x, gain, shift, None, None, *rest)
)
layer_row("_native_batch_norm_legit_no_training", ignores=["momentum"])(
    lambda x, gain, shift, average, variance, eps: native_batch_norm(
        x, gain, shift, average, variance, False, eps
    )
)


@layer_row("instance_norm", ignores=["momentum", "cudnn_enabled"])
def instance_norm(
    x: Tensor,
    gain: Optional,
    shift: Optional,
    average: Optional,
    variance: Optional,
    uses_own_statistics: bool,
    eps: Number,
) -> Tensor:
    if average is not None and variance is not None:
        refuse_training("instance normalisation", uses_own_statistics)
        return with_statistics(x, gain, shift, average, variance, eps)
    return by_channel(standardised(x, list(range(2, x.rank)), eps)[0], gain, shift)


def in_groups(
    x: Tensor, groups: int, gain: Optional, shift: Optional, eps: Number
) -> tuple[Tensor, ...]:
    grouped = unflatten(x, 1, [groups, -1])
    result, *statistics = standardised(grouped, list(range(2, grouped.rank)), eps)
    return by_channel(reshape_like(result, x), gain, shift), *(flatten(s, 1) for s in statistics)


layer_row("group_norm", ignores=["cudnn_enabled"])(first_result(in_groups))
layer_row("native_group_norm", ignores=["N", "C", "HxW"])(
    lambda x, gain, shift, groups, eps: in_groups(x, groups, gain, shift, eps)
)


@layer_row("norm_except_dim")
def norm_except(x: Tensor, power: int, dim: int) -> Tensor:
    """A `dim` of -1 spares none."""
    if dim == -1:
        return norm(x, power)
    others = [axis for axis in range(x.rank) if axis != axis_of(dim, x.rank)]
    return norm(x, power, others, True) if others else unary("abs", x)


@layer_row("_weight_norm")
def weight_norm(direction: Tensor, length: Tensor, dim: int) -> Tensor:
    return direction * (length / norm_except(direction, 2, dim))


row("_weight_norm_interface", promotion=Promotion.STATISTICS)(
    lambda x, length, dim: (weight_norm(x, length, dim), norm_except(x, 2, dim))
)
